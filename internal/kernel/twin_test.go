package kernel

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/internal/testing/fence"
)

// trial hands a kernel its buffers, each against an unreadable page, and with
// the same content at every level.
type trial struct {
	*testing.T
	rng     *rand.Rand
	atEnd   bool
	buffers [][]byte
}

// anyBits returns n elements of random bits.
func anyBits[T native.Scalar](c *trial, n int) []T {
	b := fence.Slice[byte](c.T, n*native.Size[T](), c.atEnd)
	for i := range b {
		b[i] = byte(c.rng.Uint32())
	}
	c.buffers = append(c.buffers, b)
	return native.Slice[T](b)
}

// numbers returns n values of many sizes and at most 12 bits, so that their
// products are exact and it does not matter whether they are fused.
func numbers[T Float](c *trial, n int) []T {
	x := anyBits[T](c, n)
	for i := range x {
		x[i] = T(math.Ldexp(float64(c.rng.IntN(4097)-2048)+0.5, c.rng.IntN(24)-24))
	}
	return x
}

// fenced returns a copy of a panel.
func fenced[T ChipRowPanel | ChipColPanel](c *trial, panel *T) *T {
	moved := (*T)(unsafe.Pointer(&fence.Slice[byte](c.T, int(unsafe.Sizeof(*panel)), c.atEnd)[0]))
	*moved = *panel
	return moved
}

func microKernel[T Float](k *MicroKernel[T], n int, draw func(n int) []T) {
	kc, panels := 1+n%k.KC, 1+n%11
	ldc := panels*k.NR + n%5
	const rows = 18
	c, a, b := draw((rows-1)*ldc+panels*k.NR), draw((rows-1)*RowPitch+kc), draw(panels*kc*k.NR)
	if single[T]() && n%2 != 0 { // sums that are only stored have one NaN on every machine
		for row := range rows {
			a[row*RowPitch] = []T{T(math.Inf(1)), T(math.Float32frombits(0xFFC12345)), a[row*RowPitch]}[(row+n/2)%3]
		}
		b[n%k.NR] = 0
	}
	for left := rows; left > 0; left -= k.Strip(left) {
		k.MultiplyStrip(c[(rows-left)*ldc:], ldc, a[(rows-left)*RowPitch:], k.Strip(left), b, a[:n%3], kc, panels, n%2 == 0)
	}
}

func floatKernels[T Float](c *trial, n int) {
	microKernel(FloatKernel[T](), n, func(n int) []T { return numbers[T](c, n) })
	rows := 1 + n%19
	Transpose(numbers[T](c, n*(rows+1)+rows), rows+1, numbers[T](c, (rows-1)*(n+3)+n+1), n+3, rows, n+1)
	for _, run := range []int{1, 16, 21, 32} {
		ScaleRuns(numbers[T](c, n), numbers[T](c, (n+run-1)/run), run)
	}
}

var twinCases = map[string]func(c *trial, n int){
	"narrow": func(c *trial, n int) {
		for _, t := range []lowp.Type{lowp.E4M3, lowp.E5M2FNUZ, lowp.E3M2, lowp.E1M2x2} {
			k, _ := NewNarrower(format.Of(t), n%2 == 0, [2]uint64{3, 5})
			k.Narrow(anyBits[byte](c, t.RowBytes(n)), anyBits[float32](c, n))
			k.Scaled(anyBits[byte](c, t.RowBytes(n)), numbers[float32](c, n), numbers[float32](c, (n+ScaleRun-1)/ScaleRun))
		}
		NarrowInt8(anyBits[byte](c, n), anyBits[float32](c, n), 64)
	},
	"differ": func(c *trial, n int) {
		n = min(n, DifferRun)
		for _, ulps := range []float64{-1, 1 << 20} {
			d, want := NewDiffer(format.Of(lowp.F32), ulps, 0.5, 1), numbers[float64](c, n)
			d.Add(numbers[float64](c, n), want, want, 0)
			c.buffers = append(c.buffers, unsafe.Slice((*byte)(unsafe.Pointer(d)), unsafe.Sizeof(*d)))
		}
	},
	"grid": func(c *trial, n int) {
		for _, t := range []lowp.Type{lowp.E2M1, lowp.E5M2, lowp.I8} {
			g, _ := NewGrid(format.Of(t))
			runs := (n + ScaleRun - 1) / ScaleRun
			g.AddErrors(numbers[float32](c, runs), numbers[float32](c, n), numbers[float32](c, runs))
		}
	},
	"narrow16": func(c *trial, n int) {
		for _, t := range []lowp.Type{lowp.BF16, lowp.F16} {
			for rounding := range lowp.Stochastic {
				if k, ok := NewNarrower16(t, rounding, n%2 == 0, [2]uint64{3, 5}); ok {
					k.Narrow(anyBits[uint16](c, n), anyBits[float32](c, n))
				}
			}
		}
	},
	"lookup": func(c *trial, n int) {
		l := NewLookup(format.Of([]lowp.Type{lowp.E2M1, lowp.E3M4}[n%2]), func(bits uint32) byte { return byte(bits * 2654435761 >> 28) })
		l.Narrow(anyBits[byte](c, n), false, anyBits[float32](c, n))
		l.Narrow(anyBits[byte](c, (n+1)/2), true, anyBits[float32](c, n))
	},
	"preround": func(c *trial, n int) {
		for _, t := range []lowp.Type{lowp.F16, lowp.BF16, lowp.HiF8, lowp.E8M0, lowp.I32} {
			for rounding := lowp.NearestEven; rounding <= lowp.Stochastic; rounding++ {
				s := NewPrerounder(t, []lowp.Type{lowp.F32, lowp.F16}[n%2], lowp.Mode{Rounding: rounding})
				s.StopAtMax(format.Of(t), n%3 == 0)
				x, rounded, counter := anyBits[float32](c, n), anyBits[float32](c, n), NewFlagCounter(format.Of(t), n%2 == 0)
				s.Round(rounded, x, Stream{c.rng.Uint32() >> 1, c.rng.Uint32(), c.rng.Uint32()})
				counts := counter.Count(x, rounded)
				c.buffers = append(c.buffers, native.Bytes(counts[:]))
			}
		}
	},
	"integer": func(c *trial, n int) {
		for _, t := range []lowp.Type{lowp.I4, lowp.U4x2, lowp.I8, lowp.U8, lowp.I16, lowp.U16, lowp.I32, lowp.U32, lowp.I64, lowp.U64} {
			f := format.Of(t)
			wrapping := NewIntegerCoder(f, false, [2]uint64{c.rng.Uint64(), c.rng.Uint64()}, 1<<(f.Bits-1))
			for _, k := range []IntegerCoder{wrapping, NewIntegerCoder(f, true, [2]uint64{f.Max, f.Sign}, 0)} {
				k.Narrow(anyBits[byte](c, t.RowBytes(n)), anyBits[float32](c, n))
				small := numbers[float32](c, n) // which int32 holds, with ties among them
				Scale(small, 1<<20)
				k.Narrow(anyBits[byte](c, t.RowBytes(n)), small)
			}
		}
		WidenIntegers(anyBits[float32](c, n), anyBits[int16](c, n))
		WidenIntegers(anyBits[float32](c, n), anyBits[uint16](c, n))
	},
	"widen": func(c *trial, n int) {
		var w Widener
		w.Set(func(byte) float32 { return math.Float32frombits(c.rng.Uint32() << 16) })
		w.Bytes(anyBits[float32](c, n), anyBits[byte](c, n))
		w.Nibbles(anyBits[float32](c, n), anyBits[byte](c, (n+1)/2))
		for _, t := range []lowp.Type{lowp.E4M3, lowp.E5M2FNUZ, lowp.E2M1, lowp.E3M2, lowp.HiF8, lowp.E8M0, lowp.I8, lowp.U8} { // these have shortcuts
			f := format.Of(t)
			w.Set(func(code byte) float32 { return float32(f.Float64(uint64(code))) })
			w.Bytes(anyBits[float32](c, n), anyBits[byte](c, n))
			if !f.IEEELike() && !f.Integer() {
				r := round.New(t, lowp.F32, lowp.Mode{Saturate: n%2 == 0})
				l := NewLookup(f, func(bits uint32) byte {
					code, _ := r.Round(format.Of(lowp.F32).Decode(uint64(bits)), 0)
					return byte(code)
				})
				l.IsNearestAway(f)
				l.Narrow(anyBits[byte](c, n), false, anyBits[float32](c, n))
			}
		}
		WidenBF16(anyBits[float32](c, n), anyBits[uint16](c, n))
		WidenF16(anyBits[float32](c, n), anyBits[uint16](c, n))
		WidenF32(anyBits[float64](c, n), numbers[float32](c, n))
	},
	"elementwise": func(c *trial, n int) {
		for _, k := range []func(acc, x []float32){Add, Mul, Div} {
			k(numbers[float32](c, n), numbers[float32](c, n))
		}
		wide, odd := anyBits[float64](c, n), anyBits[float32](c, n)
		RoundToOdd(odd, wide)
		for i := range wide { // now in and around float32's range
			wide[i] = math.Ldexp(c.rng.NormFloat64(), c.rng.IntN(290)-155)
		}
		RoundToOdd(anyBits[float32](c, n), wide)
		NarrowF64(anyBits[float32](c, n), wide)
		factors := numbers[float32](c, n)
		Scale(factors, 1.1)
		MulToOdd(numbers[float32](c, n), factors)
		anyBits[uint16](c, 1)[0] = Largest16(anyBits[uint16](c, n))
		anyBits[uint32](c, 1)[0] = LargestBits(anyBits[float32](c, n))
		acc := anyBits[float32](c, n)
		clear(acc)
		KeepLarger(acc, anyBits[float32](c, n))
		KeepLarger(acc, anyBits[float32](c, n))
		FixNaNs(anyBits[float32](c, n))
		FlipSignBits(anyBits[byte](c, n), anyBits[byte](c, n))
		ExtendBytes(anyBits[int16](c, n), anyBits[byte](c, n), n%3 == 0)
		FloatsOfInt32(anyBits[float32](c, n), anyBits[int32](c, n))
		AddInt32(anyBits[int32](c, n), anyBits[int32](c, n))
		CopyFixingNaNs(anyBits[float32](c, n), anyBits[float32](c, n))
	},
	"reductions": func(c *trial, n int) {
		for _, run := range []int{1, 16, 21, 32} {
			Largest(anyBits[float32](c, (n+run-1)/run), anyBits[float32](c, n), run)
		}
		var e Errors
		e.Add(numbers[float32](c, n), numbers[float32](c, n), numbers[float32](c, n))
		var s Survey
		s.Reset()
		s.Add(numbers[float64](c, n))
		s.Add(make([]float64, n))
		c.buffers = append(c.buffers, native.Bytes(e.sums[:]), native.Bytes(s.state[:]))
	},
	"integers": func(c *trial, n int) {
		for _, largest := range [][2]int{{12, 12}, {128, 12}, {12, 128}, {60, 60}, {7, 60}} {
			k := BlockInt{Block: 16 << (n % 2), Offset: largest[0]}
			if largest[0]*largest[1] > 2047 {
				k.Block = 16
			}
			blocks, panels := 1+n%(BlockIntKC/k.Block), 1+n%6
			elements := func(x []byte, largest int) { // in some trials all at the limit
				for i := range x {
					if x[i] = byte(min(c.rng.IntN(2*largest+1)-largest, 127)); n%3 == 0 {
						x[i] = byte(-largest)
					}
				}
			}
			scales := func(x []float32) {
				for i := range x {
					x[i] = float32(math.Ldexp(float64(c.rng.IntN(8)), c.rng.IntN(9)))
				}
			}
			a, b := anyBits[byte](c, BlockIntMR*BlockIntPitch), fence.Slice[byte](c.T, panels*k.PanelBytes(blocks), c.atEnd)
			for row := range slices.Chunk(a, BlockIntPitch) {
				elements(row[:BlockIntKC], largest[0])
				AddToBytes(row[:BlockIntKC], k.Offset)
				scales(native.Slice[float32](row[BlockIntKC:]))
			}
			for panel := range slices.Chunk(b, k.PanelBytes(blocks)) {
				elements(panel, largest[1])
				scales(k.PanelScales(panel, blocks))
				k.FinishPanel(panel, blocks)
			}
			k.Multiply(numbers[float32](c, BlockIntMR*panels*BlockIntNR), panels*BlockIntNR, a, b, blocks, panels)
		}
	},
	"pack": func(c *trial, n int) {
		rows, cols := 1+n%7, (1+n%5)*PackStep
		source := func(width int) Rows { return Rows{anyBits[byte](c, (rows-1)*(width+3)+width), width + 3} }
		var scales Widener
		scales.Set(func(code byte) float32 { return float32(format.Of(lowp.E8M0).Float64(uint64(code))) })
		for _, t := range []lowp.Type{lowp.E4M3, lowp.E5M2} {
			runs, columns := anyBits[float32](c, rows*cols), anyBits[float32](c, rows*cols)
			DecodeByRuns(runs, cols, t, source(cols), rows, cols, source(cols/PackStep), &scales)
			DecodeByColumns(columns, cols, t, source(cols), rows, numbers[float32](c, cols))
			FixNaNs(runs)
			FixNaNs(columns)
		}
		InterleaveQuads(anyBits[int32](c, (rows+1)*cols-WordPanel), (rows+1)*WordPanel, Rows{anyBits[byte](c, (4*rows-1)*(cols+3)+cols), cols + 3}, rows, cols)
		TransposeWords(anyBits[int32](c, 4*cols), Rows{anyBits[byte](c, (WordPanel-1)*(cols+n%5)+cols), cols + n%5}, cols/4)
		ExpandNibbles(source(cols), source(cols/2), rows, cols, (*[16]byte)(anyBits[byte](c, 16)))
	},
	"gemv": func(c *trial, n int) {
		// Few bits in every value keep the sums exact, so that their order does not matter.
		small := func(x []float32) []float32 {
			for i := range x {
				x[i] = float32(c.rng.IntN(7) - 3)
			}
			return x
		}
		for _, t := range []lowp.Type{lowp.E2M1x2, lowp.E1M2x2, lowp.E4M3, lowp.E5M2, lowp.HiF8, lowp.E3M2, lowp.I8, lowp.BF16, lowp.F16, lowp.F32} {
			var values Widener
			values.Set(func(code byte) float32 { return float32(format.Of(t).Float64(uint64(code))) })
			d, ok := NewGEMV(t, &values, 16<<(n%2))
			if !ok {
				continue
			}
			rows, l := 1<<(n%3), Lines{Count: 1 + n%4, Steps: 1 + n%5, ScalePitch: n % 2}
			k := l.Steps * GEMVStep
			runs := k / max(d.ScaleRun, 1)
			l.Weights, l.Codes = Rows{anyBits[byte](c, l.Count*t.RowBytes(k)), t.RowBytes(k)}, Rows{anyBits[byte](c, l.Count*runs), runs}
			for i := range l.Count * k {
				x := float64(c.rng.IntN(13)-6) / 2
				if i == n && n%7 == 0 {
					x = math.NaN()
				}
				native.Store(l.Weights.Data, t.StorageBits(), i, round.Float64(t, x, lowp.Mode{}))
			}
			x := small(anyBits[float32](c, rows*k))
			if n%4 == 3 && d.InBytes() {
				for step := range slices.Chunk(x, GEMVStep) {
					d.ArrangeBytes((*[GEMVStep]float32)(step), (*[GEMVStep]byte)(anyBits[byte](c, GEMVStep)), &[2]float32{0.5, 2})
				}
			}
			l.Scales = small(anyBits[float32](c, 256+(l.Count-1)*l.ScalePitch))
			Scale(l.Scales, d.Unit)
			sums := small(anyBits[float32](c, rows*l.Count))
			d.Multiply(sums, l.Count, x, rows, &l)
			FixNaNs(sums)
		}
	},
	"move": func(c *trial, n int) {
		rows, cols, size := 1+n%37, 1+n%11, []int{1, 2, 4, 8, 16, 32, 64}[n%7]
		matrix := func(rows, width int) Rows { return Rows{anyBits[byte](c, rows*width), width} }
		MoveRows(matrix(rows, 64*cols), matrix(rows, 64*cols), rows, 64*cols, n%2 == 0)
		MoveTransposed(matrix(cols, rows*size), matrix(rows, cols*size), rows, cols, size, n%2 == 0)
		MoveFence()
		for bits := 4; bits <= 64; bits *= 2 {
			side := 256 / bits * (1 + n%3)
			dst, src := matrix(side, side*bits/8), matrix(side, side*bits/8)
			MoveTile(dst, src, side, side, bits, Rows{})
			clear(src.Data) // it may be destroyed
		}
	},
	"chip": func(c *trial, n int) {
		a, b := chipPanels(c.rng, -3, 6, true)
		step, _ := NewChipStep(32, 13, 13)
		acc := numbers[float32](c, ChipRows*ChipCols)
		skipped := ChipSteps(acc, ChipCols, fenced(c, a), fenced(c, b), n%4*32, ChipKC, &step)
		c.buffers = append(c.buffers, binary.LittleEndian.AppendUint64(nil, skipped))
	},
	"float32": floatKernels[float32],
	"float64": floatKernels[float64],
}

func TestKernelsEqualTwins(t *testing.T) {
	for name, run := range twinCases {
		t.Run(name, func(t *testing.T) {
			for i, n := range []int{0, 1, 7, 15, 16, 17, 31, 32, 32, 33, 63, 64, 64, 100, 255, 256, 1000, 1024} {
				var want [][]byte
				Each(func(l *CPU) {
					c := &trial{T: t, rng: rand.New(rand.NewPCG(uint64(i), 1)), atEnd: i%2 == 0}
					if run(c, n); l.Features == 0 {
						want = c.buffers
					}
					for j, got := range c.buffers {
						if !bytes.Equal(got, want[j]) {
							t.Errorf("%v, length %d: buffer %d differs", l, n, j)
						}
					}
				})
			}
		})
	}
}

func TestSurveyQuantumDividesEveryElement(t *testing.T) {
	Each(func(l *CPU) {
		var s Survey
		s.Reset()
		s.Add([]float64{3, -0.75, 0, 4, 8, 0x1p-170, 0, 0, 6, 48, 0, 6, 0, 1, 0, 0})
		for lane, want := range []float64{1, 0.25, math.Inf(1), 2, 8, 0x1p-170} {
			if _, quantum := s.Lane(lane); quantum != want && quantum != want/2 {
				t.Errorf("%v: lane %d has quantum %v, want %v or half of it", l, lane, quantum, want)
			}
		}
	})
}
