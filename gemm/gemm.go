// Package gemm multiplies plain and block-scaled matrices:
//
//	D = alpha·op(A)·op(B) + beta·C + bias
//
// The result is defined by its [Accumulation], not by the machine: [Fast] sums
// in float32 on vector kernels, [Exact] rounds the true value once, and a [Chip]
// gives the bits of a GPU's matrix unit.
package gemm

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/matmul"
)

// Options holds everything about a product but D, A and B. The zero value is
// D = A·B, summed by [Fast] on GOMAXPROCS goroutines.
type Options struct {
	// TransA says that A is stored K×M, and TransB that B is stored N×K.
	TransA, TransB bool

	// Alpha multiplies the product. Nil is 1; write new(float32(2)) for 2. Zero
	// is a number like any other, so a NaN in A or B still reaches D.
	Alpha *float32
	// Beta multiplies C. When it is zero, C is never read and may be absent.
	Beta float32
	// C is M×N, of any float type. It may be exactly D.
	C lowp.Matrix
	// Bias, if present, has N values, as a row or a column, of any float type.
	// One of integers makes this an integer product, and is added before the scales: see [Int32].
	Bias lowp.Matrix

	// RowScale and ColScale, if present, multiply the product after alpha and
	// in that order. They have M and N values, or a single one, of any float
	// type but float64.
	RowScale, ColScale lowp.Matrix
	// ZeroPoint, if present, has N whole numbers or a single one, of any type. It is for
	// a D of integers of at most 16 bits, and is added between rounding and saturating.
	ZeroPoint lowp.Matrix

	// Accumulate says how the products are summed. Nil is [Fast].
	Accumulate Accumulation
	// Epilogue says how often the result is rounded to D's type.
	Epilogue Epilogue
	// Mode is the mode of that rounding. An element's index, for stochastic
	// rounding, is its row-major one in D.
	Mode lowp.Mode

	// Workers limits the number of goroutines. Zero is GOMAXPROCS. It never
	// changes the result.
	Workers int
}

// Epilogue is an order of the steps that follow the sum.
type Epilogue uint8

// The epilogues.
const (
	// RoundOnce rounds to D's type after the last step.
	RoundOnce Epilogue = iota
	// CShuffle is the order of AMD's Composable Kernel. The float32 sum is scaled
	// in float32 and rounded to D's type. Then beta·C and the bias, if there are
	// any, are added in float32 and the result is rounded again. Under [Exact]
	// the sum is alpha·op(A)·op(B) rounded to the nearest float32.
	CShuffle
	// ColumnFirst is RoundOnce with ColScale before RowScale, as in Ascend's kernels.
	ColumnFirst
	// PackedScale is ColumnFirst for an integer product whose column scales Ascend takes packed in 64 bits.
	// They lose their low 13 bits, and a result for a D of 8 bits is held to 9 before its ZeroPoint.
	PackedScale
)

var epilogueOrders = [...]matmul.Order{
	RoundOnce:   {},
	CShuffle:    {CShuffle: true},
	ColumnFirst: {ColumnFirst: true},
	PackedScale: {ColumnFirst: true, PackedScale: true},
}

var epilogues = enum.New[Epilogue]("epilogue", "once", "cshuffle", "col-first", "packed-scale")

// ParseEpilogue returns the epilogue with the name that [Epilogue.String] gives, in any letter case.
func ParseEpilogue(name string) (Epilogue, error) { return epilogues.Parse(name) }

// String returns once, cshuffle, col-first or packed-scale.
func (e Epilogue) String() string { return epilogues.String(e) }

// MarshalText returns the name that String gives.
func (e Epilogue) MarshalText() ([]byte, error) { return epilogues.Marshal(e) }

// UnmarshalText accepts the names that [ParseEpilogue] does.
func (e *Epilogue) UnmarshalText(text []byte) error { return enum.Unmarshal(e, text, ParseEpilogue) }

// Mul sets d, an M×N matrix, to the product of a and b.
//
// Each operand is a [lowp.Matrix] of float32 or of any type of at most 16 bits,
// an [mx.Matrix], whose blocks may run along K or across it, a pointer to either,
// or a [Prepared]. Under [Exact] it may also be float64. Integers count as the numbers that they
// are; d may have an integer type only in an integer product, which [Int32] describes. Any of M, N and K may be zero. Apart from C, no input may
// share memory with d.
//
// An error in the arguments is returned before anything is written. If ctx is
// cancelled, Mul soon returns its error, with d partly written.
func Mul(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options) error {
	if err := checkAccumulation(opt.Accumulate); err != nil {
		return wrap(err)
	}
	var p matmul.Problem
	err := setProblem(ctx, &p, &d, a, b, &opt)
	if err == nil && opt.Accumulate == Int8Rows {
		rows := spareInt8Rows.Get().(*int8Rows)
		defer spareInt8Rows.Put(rows)
		err = rows.round(ctx, &p, a)
	}
	if err != nil {
		return wrap(err)
	}
	return wrap(multiply(ctx, &p, opt.Accumulate))
}
