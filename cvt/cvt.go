// Package cvt converts values, slices and matrices between any two element
// types. Every conversion rounds once, from the source's exact value, as a
// [lowp.Mode] directs; a [Profile] gives the Mode that a vendor uses.
package cvt

import (
	"cmp"
	"context"
	"fmt"

	"github.com/x448/float16"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/fp6"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

// Value is a type that holds one number. A later release may add to the set.
type Value interface {
	float64 | float32 | float16.Float16 | bf16.BF16 |
		fp8.E4M3 | fp8.E5M2 | fp8.E4M3FNUZ | fp8.E5M2FNUZ | fp8.HiF8 | fp8.E8M0 |
		fp6.E2M3 | fp6.E3M2 | fp4.E2M1 | fp4.E1M2 |
		int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64
}

// Element is a type that a slice of numbers can have: a [Value], or a packed pair of FP4.
type Element interface {
	Value | fp4.E2M1x2 | fp4.E1M2x2
}

// To converts one value. A field of the mode that has no meaning counts as
// zero, and stochastic rounding takes the value as element 0.
func To[D, S Value](x S, mode lowp.Mode) D {
	to, from := lowp.TypeOf[D](), lowp.TypeOf[S]()
	src, dst := [1]S{x}, [1]D{}
	r := round.New(to, from, mode)
	code, _ := r.Round(format.Of(from).Decode(native.Load(native.Bytes(src[:]), 8*native.Size[S](), 0)), 0)
	native.Store(native.Bytes(dst[:]), 8*native.Size[D](), 0, code)
	return dst[0]
}

// Slice converts each element of src into dst, on the calling goroutine. The
// slices hold equally many elements, except that one of packed pairs may have
// a spare nibble at its end, which is ignored in src and zeroed in dst. They
// may be the same memory if their elements are the same size.
//
// Slice allocates nothing, once it has made the one table that a type and mode may need.
func Slice[D, S Element](dst []D, src []S, mode lowp.Mode) error {
	return SliceContext(context.Background(), dst, src, mode)
}

// SliceContext is [Slice] until ctx ends. Then it returns ctx's error, with dst partly written.
func SliceContext[D, S Element](ctx context.Context, dst []D, src []S, mode lowp.Mode) error {
	to, from := lowp.TypeOf[D](), lowp.TypeOf[S]()
	n := min(len(dst)*perValue(to), len(src)*perValue(from))
	out, in := native.Bytes(dst), native.Bytes(src)
	if to.RowBytes(n) != len(out) || from.RowBytes(n) != len(in) {
		return fmt.Errorf("cvt: %w: dst has room for %d elements and src has %d",
			lowp.ErrShape, len(dst)*perValue(to), len(src)*perValue(from))
	}
	if err := mode.Check(); err != nil || ctx == nil {
		return fmt.Errorf("cvt: %w", cmp.Or(err, parallel.CheckContext(ctx)))
	}
	if native.Overlap(out, in) && (&out[0] != &in[0] || to.StorageBits() != from.StorageBits()) {
		return fmt.Errorf("cvt: %w", errOverlap)
	}
	plan := convert.NewPlanFor(n, to, from, mode)
	for at := 0; ; at += taskElements {
		if err := ctx.Err(); err != nil {
			return err
		}
		if plan.Run(out, in, min(taskElements, n-at), uint64(at)); n-at <= taskElements {
			break
		}
		out, in = out[to.RowBytes(taskElements):], in[from.RowBytes(taskElements):]
	}
	if n%2 == 1 && to.IsPacked() {
		out[len(out)-1] &= 0xF
	}
	return nil
}

var errOverlap = fmt.Errorf("%w: dst shares memory with src without being exactly it", lowp.ErrOverlap)

// perValue returns the number of elements in one Go value of a type.
func perValue(t lowp.Type) int {
	if t.IsPacked() {
		return 2
	}
	return 1
}
