package kernel

import (
	"encoding/binary"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
)

//go:generate go run -C gen ./core gemv

// GEMVStep is the number of weights that [GEMV.Multiply] takes at a time.
const GEMVStep = 64

// weightKind is a way to decode weights in registers.
type weightKind uint8

const (
	nibblesBy16 weightKind = iota // any packed 4-bit type, by a table, with a scale for each 16
	nibblesBy32                   // or for each 32
	nibblesInt8                   // the same as small integers, by rows of int8
	fp8Weights                    // E4M3 and E5M2, by way of half
	byteTable                     // any other type of a byte, by a table
	int8Weights
	f16Weights
	bf16Weights
	f32Weights
	weightKinds
)

// gemvKernels are a CPU's kernels for each kind of weights, by 1, 2 and 4 rows.
type gemvKernels [weightKinds][3]func(sums []float32, ldc int, x []float32, w []byte, ldw int,
	codes []byte, ldCodes int, scales []float32, lds, lines, steps int, p *byte)

// HasGEMV reports whether [GEMV] has vector kernels on this CPU. Its twin is only for tests.
func HasGEMV() bool { return current.gemv != nil }

// GEMV multiplies rows of weights, as they are stored, by a few rows of
// float32. It decodes the weights in registers.
type GEMV struct {
	// ScaleRun is the number of weights that share a scale, or 0 if there are no scales.
	ScaleRun int
	// Unit is what the caller must multiply each scale by.
	Unit float32

	kind   weightKind
	typ    lowp.Type
	bits   int
	values *Widener
	offset int // of the weights, if they are multiplied as bytes
	order  *[GEMVStep]uint8
	words  [3][32]byte
}

var (
	// The weight that each lane of a step's eight vectors gets.
	inOrder     = laneOrder(func(v, lane int) int { return 8*v + lane })
	wordOrder   = laneOrder(func(v, lane int) int { return v/2*16 + 2*lane + v%2 })
	byteOrder   = laneOrder(func(v, lane int) int { return v/4*32 + lane/4*16 + v/2%2*8 + lane%4*2 + v%2 })
	nibbleOrder = laneOrder(func(v, lane int) int { return lane/4*32 + v/4*16 + lane%4*4 + v%2*2 + v/2%2 })
)

func laneOrder(weight func(vector, lane int) int) *[GEMVStep]uint8 {
	var order [GEMVStep]uint8
	for i := range order {
		order[i] = uint8(weight(i/8, i%8))
	}
	return &order
}

// NewGEMV takes the type of the weights, its decoder if it has at most 8 bits,
// and a number of weights that divides into blocks with one scale. It reports
// false if no kernel reads them; float32 is always read.
func NewGEMV(t lowp.Type, values *Widener, block int) (GEMV, bool) {
	d := GEMV{Unit: 1, typ: t, bits: t.StorageBits(), values: values, order: inOrder}
	switch {
	case t == lowp.F32:
		d.kind = f32Weights
	case t == lowp.BF16:
		d.kind, d.order = bf16Weights, wordOrder
	case t == lowp.F16:
		d.kind = f16Weights
	case t.IsPacked() && block%16 == 0:
		d.kind, d.order, d.ScaleRun = nibblesBy32, nibbleOrder, 32
		if block%32 != 0 {
			d.kind, d.ScaleRun = nibblesBy16, 16
		}
	case d.bits != 8 || block%32 != 0:
		return d, false
	case t == lowp.I8:
		d.kind, d.ScaleRun = int8Weights, 32
	case t != lowp.E4M3 && t != lowp.E5M2:
		d.kind, d.order, d.ScaleRun = byteTable, byteOrder, 32
	default:
		half := fp8Words(t)
		d.kind, d.ScaleRun, d.Unit = fp8Weights, 32, math.Float32frombits(half[3])
		words := [3]uint16{uint16(half[0]), uint16(half[1]), 0}
		if t == lowp.E4M3 {
			words[2] = 0x8080 // its NaN, of either sign, has to be looked for
		}
		for i := range 3 * 16 {
			binary.LittleEndian.PutUint16(d.words[i/16][i%16*2:], words[i/16])
		}
	}
	return d, true
}

// InBytes makes d multiply in bytes, if its weights are small integers in nibbles, in blocks
// of 32, and reports whether it does. Its rows must then be arranged by [GEMV.ArrangeBytes].
func (d *GEMV) InBytes() bool {
	if d.kind != nibblesBy32 {
		return false
	}
	// Each weight, in units and with the offset, must be a byte of at most 63, so that no 16-bit sum overflows.
	unit, low, high := d.values.Value(1), float32(0), float32(0)
	for code := range byte(16) {
		x := d.values.Value(code) / unit
		if x != float32(int8(max(min(x, 63), -63))) {
			return false
		}
		low, high = min(low, x), max(high, x)
	}
	if high-low > 63 {
		return false
	}
	d.kind, d.order, d.Unit, d.offset = nibblesInt8, inOrder, unit, int(-low)
	for i := range d.words[0] {
		d.words[0][i] = byte(int(d.values.Value(byte(i%16))/unit) + d.offset)
	}
	return true
}

// Arrange copies one step of a row of float32 into the order that Multiply reads.
func (d *GEMV) Arrange(dst, src *[GEMVStep]float32) {
	for i, from := range d.order {
		dst[i] = src[from%GEMVStep]
	}
}

// ArrangeBytes is Arrange for a step of int8 elements with a scale for each half.
func (d *GEMV) ArrangeBytes(dst *[GEMVStep]float32, src *[GEMVStep]byte, scales *[2]float32) {
	elements := native.Bytes(dst[:])
	for lane := range 8 {
		sum := 0
		for i := 8 * lane; i < 8*lane+8; i++ {
			elements[i%2*32+i/2] = src[i]
			sum += int(int8(src[i]))
		}
		dst[16+lane], dst[24+lane] = scales[lane/4], float32(-sum*d.offset)*scales[lane/4]
	}
}

// Lines is some rows of weights. The scale of a line's run is the one of that
// line's Scales that the run's byte of Codes indexes.
type Lines struct {
	Count, Steps   int
	Weights, Codes Rows
	Scales         []float32 // 256 for each line, unless Codes reaches fewer
	ScalePitch     int
}

// Multiply adds to sums[i*ldc+j] the product of row i of x and line j, in an order
// that depends on the CPU. The rows, of which there are 1, 2 or 4, take turns
// in x, an arranged step at a time. A single row may be multiplied by the weights
// before their scales, so its values should be far from float32's limits.
func (d *GEMV) Multiply(sums []float32, ldc int, x []float32, rows int, l *Lines) {
	k := l.Steps * GEMVStep
	sums, x = sums[:(rows-1)*ldc+l.Count], x[:rows*k]
	w, codes := l.Weights.holding(l.Count, k*d.bits/8), l.Codes
	if d.ScaleRun > 0 {
		codes = codes.holding(l.Count, k/d.ScaleRun)
	}
	if HasGEMV() {
		constants := &d.words[0][0]
		if d.values != nil && d.kind != fp8Weights && d.kind != nibblesInt8 {
			constants = &d.values.planes[0][0][0]
		}
		current.gemv[d.kind][rows/2](sums, ldc, x, w.Data, w.Pitch, codes.Data, codes.Pitch, l.Scales, l.ScalePitch, l.Count, l.Steps, constants)
		return
	}
	for n := range rows * l.Count {
		i, j := n/l.Count, n%l.Count
		var sum float32
		for lane := range k {
			step := lane - lane%GEMVStep
			at := step + int(d.order[lane%GEMVStep])
			weight := float32(format.Of(d.typ).Float64(native.Load(w.Data[j*w.Pitch:], d.bits, at)))
			if d.ScaleRun > 0 {
				weight = weight / d.Unit * l.Scales[j*l.ScalePitch+int(codes.Data[j*codes.Pitch+at/d.ScaleRun])]
			}
			sum += weight * d.arranged(x[step*rows+i*GEMVStep:], lane%GEMVStep)
		}
		sums[i*ldc+j] += sum
	}
}

// arranged returns the value in a lane of a step.
func (d *GEMV) arranged(step []float32, lane int) float32 {
	if d.kind == nibblesInt8 {
		return float32(int8(native.Bytes(step)[lane%2*32+lane/2])) * step[16+lane/8]
	}
	return step[lane]
}
