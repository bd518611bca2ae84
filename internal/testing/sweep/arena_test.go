package sweep

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/mx"
)

const (
	margin   = 128     // bytes of sentinels on each side of a buffer: two of the widest vector
	maxArena = 4 << 20 // a larger matrix gets a short buffer
)

// An arena holds one buffer between sentinels.
type arena struct{ now, before []byte }

// offset returns where b starts in the arena, if it does.
func (a *arena) offset(b []byte) (int, bool) {
	at := native.Address(b) - native.Address(a.now)
	return int(at), at < uintptr(len(a.now))
}

// buffer returns n random bytes, whose spare capacity is sentinels. Masking every
// byte alike gives finite numbers, or those near 1, in any type and byte order.
func (d *draw) buffer(n, align int) []byte {
	const everyByte = 0x0101010101010101
	random := rand.NewPCG(rapid.Uint64().Draw(d.t, "data"), 0)
	mask := pick(d, [2]uint64{0x83, 0x38}, [2]uint64{0xBF, 0}, [2]uint64{0xFF, 0})
	memory := native.Bytes(make([]uint64, n/8+2*margin/8+2))
	for word := range slices.Chunk(memory, 8) {
		binary.LittleEndian.PutUint64(word, random.Uint64()&(mask[0]*everyByte)|mask[1]*everyByte)
	}
	d.arenas = append(d.arenas, &arena{now: memory})
	start := margin + d.between(0, 7)/align*align
	return memory[start : start+n]
}

// slice returns a slice of n numbers in an arena.
func (d *draw) slice(element reflect.Type, n int) reflect.Value {
	memory := d.buffer(n*int(element.Size()), int(element.Size()))
	return reflect.SliceAt(element, unsafe.Pointer(unsafe.SliceData(memory)), n+1).Slice(0, n)
}

func sliceOf[T any](d *draw, n int) []T { return d.slice(reflect.TypeFor[T](), n).Interface().([]T) }

// holdsElements reports whether v is a slice of data, as a []int of sizes or addresses is not.
func holdsElements(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() > reflect.Int && v.Type().Elem().Kind() <= reflect.Float64
}

func bytesOf(slice reflect.Value) []byte {
	return unsafe.Slice((*byte)(slice.UnsafePointer()), slice.Len()*int(slice.Type().Elem().Size()))
}

// strided returns a matrix in a buffer that ends with its last element.
func (d *draw) strided(t lowp.Type, rows, cols, gap int) lowp.Matrix {
	stride, size := cols, 0
	if cols < maxArena {
		stride += gap
	}
	if t.IsPacked() {
		stride += stride % 2
	}
	if rows > 0 && cols > 0 && float64(rows)*float64(max(stride, cols)) < maxArena/8 {
		size = t.RowBytes((rows-1)*stride + cols)
	}
	memory := d.buffer(size, max(t.RowBytes(1), 1))
	if d.onDevice && !d.oneIn(3) {
		return lowp.MatrixOn(&deviceMemory{memory}, t, rows, cols).WithStride(stride)
	}
	return lowp.MatrixOfBytes(t, rows, cols, memory).WithStride(stride)
}

func (d *draw) matrix(t lowp.Type, rows, cols int) lowp.Matrix {
	return d.strided(t, rows, cols, pick(d, 0, 1, 3, 0, 16))
}

func (d *draw) dense(t lowp.Type, rows, cols int) lowp.Matrix { return d.strided(t, rows, cols, 0) }

// outputRows returns the memory that a call may write.
func outputRows(args []argument) (rows [][]byte) {
	add := func(m lowp.Matrix) {
		data, t := onHost(m).Bytes(), m.Type()
		for row := 0; len(data) > 0 && row < m.Rows(); row++ {
			rows = append(rows, data[t.RowBytes(row*m.Stride()):][:t.RowBytes(m.Cols())])
		}
	}
	for _, a := range args {
		if a.Kind() == reflect.Struct {
			if field := a.FieldByName("Counts"); field.Kind() == reflect.Pointer && !field.IsNil() {
				rows = append(rows, unsafe.Slice((*byte)(field.UnsafePointer()), unsafe.Sizeof(cvt.Counts{})))
			}
		}
		if !a.output || a.IsZero() {
			continue
		}
		switch x := a.Interface().(type) {
		case lowp.Matrix:
			add(x)
		case mx.Matrix:
			add(x.Codes())
			add(x.Scales())
		case *mx.Matrix:
			add(x.Codes())
			r, c := x.Block().ScaleShape(x.Rows(), x.Cols())
			add(x.Scales().Sub(0, 0, r, c)) // any others are padding
		}
		if holdsElements(a.Value) {
			rows = append(rows, bytesOf(a.Value))
		}
	}
	return rows
}

func (d *draw) snapshot() {
	for _, a := range d.arenas {
		a.before = bytes.Clone(a.now)
	}
}

// allow accepts what the rows hold now.
func (d *draw) allow(rows [][]byte) {
	for _, a := range d.arenas {
		for _, row := range rows {
			if at, ok := a.offset(row); ok {
				copy(a.before[at:], row)
			}
		}
	}
}

// strayWrite reports the first change since the snapshot that was not allowed.
func (d *draw) strayWrite() error {
	for n, a := range d.arenas {
		if !bytes.Equal(a.now, a.before) {
			at := 0
			for a.now[at] == a.before[at] {
				at++
			}
			return fmt.Errorf("arena%d[%d] went from %#x to %#x", n, at, a.before[at], a.now[at])
		}
	}
	return nil
}
