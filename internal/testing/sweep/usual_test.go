package sweep

import (
	"context"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/layout/bank"
	"github.com/lowp/lowp/lowptest"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A draw makes the arguments of one call, and owns their memory.
type draw struct {
	t        *rapid.T
	arenas   []*arena
	files    *sandbox
	onDevice bool // most matrices are in the mock device's memory
}

func (d *draw) between(lo, hi int) int { return rapid.IntRange(lo, hi).Draw(d.t, "") }
func (d *draw) oneIn(n int) bool       { return d.between(1, n) == n }
func pick[T any](d *draw, from ...T) T { return from[d.between(0, len(from)-1)] }

// maybe returns x or the zero value.
func maybe[T any](d *draw, x T) (zero T) { return pick(d, zero, x) }

// orZero drops the error of a constructor, whose zero result is as good an argument as any.
func orZero[T any](x T, _ error) T { return x }

// size returns a small number, often next to the width of a vector, a block or a tile.
func (d *draw) size() int {
	if d.between(0, 63) == 41 { // rapid favours both ends of a range
		return 1030
	}
	return pick(d, 2, 1, 32, 3, 16, 5, 64, 8, 17, 31, 33, 0, 7, 65, 96, 129, 258)
}

// shape returns the shape of a matrix that fits in memory, if only by being empty.
func (d *draw) shape() (rows, cols int) {
	if d.oneIn(16) {
		rows = d.huge()
		cols = maybe(d, rows)
		return rows - cols, cols
	}
	return d.size(), d.size()
}

var (
	floatTypes  = slices.DeleteFunc(lowp.Types(), func(t lowp.Type) bool { return !t.IsFloat() })
	factorTypes = slices.DeleteFunc(lowp.Types(), func(t lowp.Type) bool { return t.Bits() > 16 && t != lowp.F32 })
)

func (d *draw) anyMatrix() lowp.Matrix { return d.shaped(d.shape()) }

func (d *draw) shaped(rows, cols int) lowp.Matrix { return d.matrix(usual[lowp.Type](d), rows, cols) }

func (d *draw) floats(rows, cols int) lowp.Matrix {
	return d.matrix(pick(d, floatTypes...), rows, cols)
}

func (d *draw) block(f mx.Format) mx.Block {
	b := f.Block()
	return pick(d, b, b, mx.Block{Rows: b.Cols, Cols: b.Rows}, mx.Block{Rows: 1, Cols: mx.Whole},
		mx.Block{Rows: mx.Whole, Cols: mx.Whole}, mx.Block{Rows: d.size() + 1, Cols: d.size() + 1})
}

// scaled returns a block-scaled matrix, at times with more scales than it has blocks.
func (d *draw) scaled(f mx.Format, rows, cols int) mx.Matrix {
	block := d.block(f)
	r, c := block.ScaleShape(rows, cols)
	if d.oneIn(4) && rows > 0 && cols > 0 {
		r, c = r+1, c+2
	}
	m := mx.Wrap(d.matrix(f.Element(), rows, cols), d.matrix(f.Scale(), r, c), block)
	if f == mx.NVFP4 {
		return pick(d, m.WithGlobal(0.75), m.WithGlobalDivisor(3), m)
	}
	return m
}

func (d *draw) operand(rows, cols int) lowp.Operand {
	if d.oneIn(2) {
		return d.scaled(usual[mx.Format](d), rows, cols)
	}
	return d.matrix(pick(d, factorTypes...), rows, cols)
}

func (d *draw) layout(t lowp.Type, rows, cols int) layout.Layout {
	opt := layout.Options{PadRows: pick(d, 0, 0, 3), PadCols: pick(d, 0, 0, 64), Batch: pick(d, 0, 0, 2)}
	if d.oneIn(3) {
		d.spoil(reflect.ValueOf(&opt).Elem())
	}
	l, err := layout.New(usual[layout.Order](d), t, rows, cols, opt)
	if err != nil {
		return orZero(layout.New(layout.NZ, t, rows, cols, layout.Options{}))
	}
	return l
}

func (d *draw) access() bank.Access {
	a := bank.Access{Write: d.oneIn(2), Bytes: pick(d, 4, 16, 8, 2, 1)}
	step := a.Bytes * d.between(0, 33)
	for lane := range pick(d, 32, 5, 0, 64) {
		a.Addresses = append(a.Addresses, lane*step)
	}
	return a
}

func (d *draw) chip(model gemm.ChipModel) gemm.Chip {
	chip := pick(d, gemm.Chip{Name: model.Name}, gemm.Chip{Unit: model.Unit})
	chip.Promote, chip.SplitK, chip.CAfter = pick(d, 0, 32, 128), pick(d, 0, 2, 3), d.oneIn(2)
	return chip
}

func (d *draw) accumulation() gemm.Accumulation {
	return pick[gemm.Accumulation](d, gemm.Fast, gemm.Exact, d.chip(pick(d, gemm.ChipModels()...)), gemm.Fastest, gemm.Int8Rows)
}

func usual[T any](d *draw) (x T) {
	d.setUsual(reflect.ValueOf(&x).Elem())
	return x
}

// setUsual sets v to a value that is valid by itself.
func (d *draw) setUsual(v reflect.Value) {
	switch x := v.Addr().Interface().(type) {
	case *context.Context:
		*x = context.Background()
	case *string:
		*x = pick(d, words...)
	case *io.Reader:
		*x = &reader{Text: pick(d, words...)}
	case *fmt.State:
		*x = &state{Wide: d.size(), Precise: d.between(0, 20), Flags: pick(d, "", "#", "+", "-", " 0")}
	case *rune:
		*x = pick(d, []rune("vgfexXbdsq!")...)
	case *lowptest.TB:
		*x = silent{}
	case *lowp.Mode:
		*x = maybe(d, lowp.Mode{Rounding: usual[lowp.Rounding](d), Saturate: d.oneIn(2), NaN: usual[lowp.NaNPolicy](d),
			Quirks: maybe(d, lowp.Quirks(d.between(0, 31))), Offset: maybe[uint64](d, math.MaxUint64)})
	case *lowp.Matrix:
		*x = d.anyMatrix()
	case *lowp.Handle:
		*x = &deviceMemory{d.buffer(8*d.size(), 8)}
	case *lowp.Operand:
		*x = d.operand(d.shape())
	case *mx.Block:
		*x = d.block(usual[mx.Format](d))
	case *mx.Matrix:
		rows, cols := d.shape()
		*x = d.scaled(usual[mx.Format](d), rows, cols)
	case **cvt.Counts:
		*x = maybe(d, &sliceOf[cvt.Counts](d, 1)[0])
	case **gemm.Prepared:
		*x = orZero(gemm.Prepare(d.operand(d.shape()), d.oneIn(2)))
	case *gemm.Accumulation:
		*x = d.accumulation()
	case *gemm.Chip:
		*x = d.chip(pick(d, gemm.ChipModels()...))
	case *gemm.Accumulator:
		*x = gemm.Accumulator{Bits: pick(d, 0, 14, 2), Truncates: d.oneIn(2), Promote: maybe(d, d.size()), TF32: d.oneIn(3)}
	case *accel.Backend:
		if *x = accel.WithFallback(device{accel.CPU()}, nil); !d.onDevice && !d.oneIn(4) {
			*x = accel.CPU()
		}
	case *layout.Layout:
		rows, cols := d.shape()
		*x = d.layout(usual[lowp.Type](d), rows, cols)
	case *layout.Swizzle:
		*x = orZero(layout.ParseSwizzle(pick(d, "1,2,1", "3,4,3", "none", "<1,3,-2>+<1,0,2>", "2,0,2", "1,28,-1", "1,0,29")))
	case *bank.Access:
		*x = d.access()
	case *bank.Pattern:
		*x = bank.Pattern{Accesses: []bank.Access{d.access(), d.access()}, RowBytes: pick(d, 128, 0, 48)}
	case *bank.Placement:
		*x = pick(d, bank.Placement{}, bank.Placement{Swizzle: usual[layout.Swizzle](d)}, bank.Placement{Padding: layout.Padding{Bytes: 16}})
	case *bank.CShuffle:
		*x = pick(d, orZero(bank.Suite(pick(d, bank.GFX942, bank.GFX950)))...).CShuffle
	case *bank.LaneMap:
		*x = pick(d, bank.MMA(), orZero(bank.MFMA(32, 32)), orZero(bank.MFMAOperand(16, 16)).Transposed(), orZero(bank.WGMMA(24)))
	case *golden.Tolerance:
		*x = pick[golden.Tolerance](d, usual[golden.Close](d), usual[golden.Bits](d), golden.ULP(1), usual[golden.Relative](d),
			golden.MERE{Threshold: 0.1}, golden.Verifier{Mode: usual[golden.VerifierMode](d)})
	case *golden.Fill:
		*x = orZero(golden.ParseFill(pick(d, "auto", "uniform", "integer:0:9", "normal", "spread", "constant:1e300", "identity", "codes")))
	case *golden.Matmul:
		*x = d.matmulCase()
	case *golden.File:
		*x = pick(d, d.files.golden.Files...)
	case *tensorio.Entry:
		*x = d.entry()
	case **tensorio.File:
		*x = d.open()
	case *tensorio.Tensor:
		*x = d.tensor()
	case **tensorio.Writer:
		*x = d.create(d.entry())
	default:
		d.setByKind(v)
	}
}

func (d *draw) setByKind(v reflect.Value) {
	_, number := v.Interface().(interface{ Type() lowp.Type })
	_, named := v.Interface().(fmt.Stringer)
	switch kind := v.Kind(); {
	case named && !number && (v.CanInt() || v.CanUint()):
		v.Set(pick(d, namedValues(v.Type())...))
	case v.CanInt():
		v.SetInt(int64(d.size()))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(d.t, "") * 0x9E3779B97F4A7C15) // spreads rapid's small numbers
	case v.CanFloat():
		v.SetFloat(pick(d, 1, 0.5, 0, 3))
	case kind == reflect.Bool:
		v.SetBool(d.oneIn(2))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.setUsual(v.Elem())
	case kind == reflect.Struct:
		v.SetZero()
		for _, i := range exported(v) {
			if d.oneIn(2) {
				d.setUsual(v.Field(i))
			}
		}
	case holdsElements(v):
		v.Set(d.slice(v.Type().Elem(), d.size()))
	case kind == reflect.Slice:
		n := d.between(0, 2)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			d.setUsual(v.Index(i))
		}
	}
}

var enums = map[reflect.Type][]reflect.Value{}

// namedValues returns the values of an enumeration. The others print as "Type(99)".
func namedValues(t reflect.Type) []reflect.Value {
	if enums[t] == nil {
		for i := range 32 {
			if x := reflect.ValueOf(i).Convert(t); !strings.Contains(fmt.Sprint(x), "(") {
				enums[t] = append(enums[t], x)
			}
		}
	}
	return enums[t]
}
