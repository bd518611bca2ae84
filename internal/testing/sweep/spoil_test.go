package sweep

import (
	"context"
	"fmt"
	"go/token"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/lowptest"
	"github.com/lowp/lowp/mx"
)

// words serve as names, paths and text. No path among them leaves the sandbox.
var words = []string{
	"x", "", " ", ".", "..", "../x", "x.npy", "x.gguf", "x.safetensors", "missing/x", takenFile, takenFile + "/x", "\x00", "\xff\xfe",
	"e4m3", "-1", "1e999", "nan", "9223372036854775807", "1,2,3", "{}", "null", "__metadata__", strings.Repeat("9", 300),
}

// huge returns a size that no machine has the memory for. Sizes in between are
// left out, since allocating gigabytes for them is no fault.
func (d *draw) huge() int {
	if strconv.IntSize == 32 {
		return math.MaxInt
	}
	return pick(d, math.MaxInt, math.MaxInt-1, math.MaxInt/2+1, math.MaxInt/8+1, math.MaxInt>>18+1)
}

func (d *draw) spoilInt(n int) int {
	near := n + pick(d, 1, -1, 2)
	if n > maxArena || n < -maxArena {
		near = n
	}
	return pick(d, -1, d.huge(), near, 0, d.size(), math.MinInt, -d.huge(), 1000)
}

// spoil changes one thing in v, mostly for the worse.
func (d *draw) spoil(v reflect.Value) {
	switch x := v.Addr().Interface().(type) {
	case *lowptest.TB: // without one, an assertion has no way to report
	case *fmt.State: // only package fmt passes it
	case *lowp.Matrix:
		*x = d.spoilMatrix(*x)
	case *mx.Matrix:
		*x = d.spoilScaled(*x)
	case *context.Context:
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		*x = maybe(d, ctx)
	case *lowp.Operand:
		if d.spoilByKind(v); d.oneIn(8) {
			*x = pick[lowp.Operand](d, foreignOperand{}, new(gemm.Prepared), (*gemm.Prepared)(nil))
		}
	default:
		d.spoilByKind(v)
	}
}

func (d *draw) spoilByKind(v reflect.Value) {
	switch kind := v.Kind(); {
	case d.oneIn(10):
		v.SetZero()
	case v.CanInt():
		v.SetInt(int64(d.spoilInt(int(v.Int()))))
	case v.CanUint():
		v.SetUint(pick(d, math.MaxUint64, v.Uint()+1, uint64(d.between(0, 32)), 128))
	case v.CanFloat():
		v.SetFloat(pick(d, math.NaN(), -1, math.Inf(1), math.Inf(-1), math.MaxFloat32, 0x1p-149, math.MaxFloat64))
	case kind == reflect.String:
		v.SetString(d.spoilText(v.String()))
	case kind == reflect.Slice && v.Len() > 0:
		d.spoilSlice(v)
	case kind == reflect.Struct && len(exported(v)) > 0:
		d.spoil(v.Field(pick(d, exported(v)...)))
	case kind == reflect.Pointer && !v.IsNil() && opaque(v):
		v.Set(reflect.New(v.Type().Elem()))
	case kind == reflect.Pointer && !v.IsNil():
		d.spoil(v.Elem())
	case kind == reflect.Interface && !v.IsNil():
		d.spoilDynamic(v)
	default:
		d.setUsual(v)
	}
}

// opaque reports whether v points to an object that may be shared, and must not be overwritten.
func opaque(v reflect.Value) bool {
	_, view := v.Interface().(*mx.Matrix)
	return !view && v.Elem().Kind() == reflect.Struct && len(exported(v.Elem())) == 0
}

func (d *draw) spoilText(s string) string {
	at := d.between(0, len(s))
	insert := pick(d, ",", "-", "9", "99999999999999999999", "\n", ":", `"`, "\x00", " ")
	return pick(d, s[:at]+insert+s[at:], pick(d, words...), s[:at], s[:at]+insert+s[min(at+1, len(s)):])
}

func (d *draw) spoilSlice(v reflect.Value) {
	switch n := v.Len(); d.between(0, 3) {
	case 0, 1:
		d.spoil(v.Index(d.between(0, n-1)))
	case 2:
		v.SetLen(pick(d, n-1, n/2))
	default:
		v.Set(reflect.Append(v, v.Index(0)))
	}
}

// spoilDynamic spoils what an interface holds. A pointer to one of the library's
// values has its methods too, so the compiler lets a caller pass that, or a nil one.
func (d *draw) spoilDynamic(v reflect.Value) {
	p := reflect.New(v.Elem().Type())
	p.Elem().Set(v.Elem())
	switch t := p.Elem().Type(); {
	case t.Kind() != reflect.Pointer && token.IsExported(t.Name()) && d.oneIn(4):
		v.Set(pick(d, reflect.Zero(p.Type()), p))
	case t.Kind() == reflect.Pointer && !token.IsExported(t.Elem().Name()): // one of the mocks
		if r, ok := v.Interface().(*reader); ok {
			r.Text = d.spoilText(r.Text)
		}
	case t.Kind() == reflect.Pointer || token.IsExported(t.Name()):
		d.spoil(p.Elem())
		v.Set(p.Elem())
	default:
		d.setUsual(v)
	}
}

func (d *draw) spoilMatrix(m lowp.Matrix) lowp.Matrix {
	t, rows, cols, data := m.Type(), m.Rows(), m.Cols(), onHost(m).Bytes()
	over := func(data []byte) lowp.Matrix { return lowp.MatrixOfBytes(t, rows, cols, data).WithStride(m.Stride()) }
	if m.IsZero() || len(d.arenas) == 0 {
		return d.anyMatrix()
	}
	switch d.between(0, 11) {
	case 0: // a short buffer
		return over(data[:max(len(data)-pick(d, 1, 8, len(data)), 0)])
	case 1: // in the memory of another argument, shifted or not
		other := pick(d, d.arenas...).now
		return over(other[margin+pick(d, 0, 4, 8, 2, 1, -8):])
	case 2:
		return m.WithStride(d.spoilInt(m.Stride()))
	case 3:
		return d.matrix(t, max(rows+pick(d, 1, 0, -1), 0), max(cols+pick(d, 0, 1, -1), 0))
	case 4:
		return d.shaped(rows, cols)
	case 5:
		return lowp.MatrixOfBytes(t, pick(d, rows, d.spoilInt(rows)), pick(d, d.spoilInt(cols), cols), data)
	case 6: // misaligned
		return over(d.buffer(len(data)+1, 8)[1:])
	case 7: // in a back end's memory, which may be short
		return lowp.MatrixOn(&deviceMemory{data[:pick(d, len(data), len(data)/2)]}, t, rows, cols).WithStride(m.Stride())
	case 8:
		return lowp.MatrixOfBytes(pick(d, 0, lowp.U64+1, 255), rows, cols, data)
	case 9:
		return m.Sub(pick(d, 0, d.spoilInt(0)), d.spoilInt(0), rows, cols)
	case 10:
		return d.anyMatrix()
	}
	return lowp.Matrix{}
}

func (d *draw) spoilScaled(m mx.Matrix) mx.Matrix {
	parts := struct {
		Codes, Scales lowp.Matrix
		Block         mx.Block
		Global        float32
	}{m.Codes(), m.Scales(), m.Block(), 1}
	d.spoil(reflect.ValueOf(&parts).Elem())
	m = mx.Wrap(parts.Codes, parts.Scales, parts.Block)
	if parts.Global == 1 {
		return m
	}
	return pick(d, m.WithGlobal(parts.Global), m.WithGlobalDivisor(parts.Global), mx.Matrix{})
}
