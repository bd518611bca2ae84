package gemm

import (
	"fmt"

	"github.com/lowp/lowp/internal/enum"
)

// Accumulation is a way of summing products: a [Method] or a [Chip], by value.
// Only this package can implement it, and a later release may add other kinds.
type Accumulation interface {
	fmt.Stringer
	accumulation()
}

// Method is an accumulation that models no chip.
type Method uint8

// The methods.
const (
	// Fast sums in float32, in an order that is the back end's own but the same
	// from run to run and for any number of workers. On a CPU it sums runs of
	// K from zero, with at most 256 additions in a chain, and adds the runs.
	//
	// Operands whose scales could leave float32's range are summed in float64.
	// A plain operand is not surveyed: as in a BLAS, values near the end of that
	// range can overflow the sum although alpha or a small global scale, which
	// follow it, would have brought the result back. [Bound] allows for that.
	Fast Method = iota
	// Fastest lets a GPU use its FP8 units, whose sums keep 14 bits. On a CPU it is Fast.
	Fastest
	// Exact rounds the true value of the whole expression once, so it gives the
	// same bits everywhere. NaN, infinities and the sign of a zero follow IEEE
	// 754, with the sum of no products being +0 and every NaN positive.
	Exact
	// Int32 makes a product of i8, u8, i4 or u4 an integer product, as an integer D or Bias does
	// under any accumulation. Its sum is exact, as on every chip, and an integer Bias joins it.
	//
	// With nothing else to apply, an integer D of 32 or 64 bits gets that sum, or if it does not
	// fit, its low bits unless Mode saturates. Otherwise the sum is rounded to float32, the steps
	// of Fast follow, and an integer D always saturates. An operand may have one float scale
	// for all of it or for each line along K, which then serves as RowScale or ColScale.
	Int32
	// Int8Rows is Fast after rounding A, a plain matrix of floats, to [mx.INT8] with blocks along K, as
	// [mx.Quantize] does. It gives up A's low bits for the integer kernels, which weights in FP4 or INT8 take.
	Int8Rows
)

var methods = enum.New[Method]("method", "fast", "fastest", "exact", "int32", "int8-rows")

// ParseMethod returns the method with the name that [Method.String] gives, in any letter case.
func ParseMethod(name string) (Method, error) { return methods.Parse(name) }

// String returns fast, fastest, exact, int32 or int8-rows.
func (m Method) String() string { return methods.String(m) }

// MarshalText returns the name that String gives.
func (m Method) MarshalText() ([]byte, error) { return methods.Marshal(m) }

// UnmarshalText accepts the names that [ParseMethod] does.
func (m *Method) UnmarshalText(text []byte) error { return enum.Unmarshal(m, text, ParseMethod) }

// ParseAccumulation reads what [ParseMethod] or [ParseChip] does.
func ParseAccumulation(text string) (Accumulation, error) {
	if m, err := ParseMethod(text); err == nil {
		return m, nil
	}
	chip, err := ParseChip(text)
	if err != nil {
		return nil, fmt.Errorf("accumulation %q is not fast, fastest, exact, int32, int8-rows or a chip: %w", text, err)
	}
	return chip, nil
}

func (Method) accumulation() {}

func (Chip) accumulation() {}
