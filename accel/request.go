package accel

import (
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/mx"
)

// Request is a kind of call, apart from its sizes and values. A later release may
// add fields, whose zero values will mean what a request does today.
type Request struct {
	Op         Op
	Dst        Encoding
	A, B       Encoding // the source is A; only OpMul has a B
	Mode       lowp.Mode
	Accumulate gemm.Accumulation // for OpMul
	Epilogue   gemm.Epilogue     // for OpMul
}

// Op names one of a [Backend]'s operations.
type Op uint8

// The operations.
const (
	OpConvert Op = iota + 1
	OpQuantize
	OpDequantize
	OpMul
)

var ops = enum.New[Op]("operation", "", "convert", "quantize", "dequantize", "mul")

// ParseOp returns the operation with the name that [Op.String] gives, in any letter case.
func ParseOp(name string) (Op, error) { return ops.Parse(name) }

// String returns convert, quantize, dequantize or mul.
func (op Op) String() string { return ops.String(op) }

// MarshalText returns the name that String gives.
func (op Op) MarshalText() ([]byte, error) { return ops.Marshal(op) }

// UnmarshalText accepts the names that [ParseOp] does.
func (op *Op) UnmarshalText(text []byte) error { return enum.Unmarshal(op, text, ParseOp) }

// Encoding says how a matrix holds its values. A plain one has only a Type.
type Encoding struct {
	Type, Scale lowp.Type
	Block       mx.Block
}

// EncodingOf returns the encoding of a [lowp.Matrix], an [mx.Matrix] or a [Prepared]. For
// any other operand it is zero, which a back end that reads only those must refuse.
func EncodingOf(x lowp.Operand) Encoding {
	switch x := x.(type) {
	case lowp.Matrix:
		return Encoding{Type: x.Type()}
	case mx.Matrix:
		return Encoding{x.Codes().Type(), x.Scales().Type(), x.Block()}
	case Prepared:
		return x.Encoding()
	}
	return Encoding{}
}

// UnsupportedError reports a valid request that a back end cannot serve. It
// wraps [lowp.ErrUnsupported].
type UnsupportedError struct {
	Backend string
	Request Request
	Reason  string
}

func (e *UnsupportedError) Error() string {
	return fmt.Sprintf("%s: %v: %v: %s", e.Backend, e.Request.Op, lowp.ErrUnsupported, e.Reason)
}

func (e *UnsupportedError) Unwrap() error { return lowp.ErrUnsupported }
