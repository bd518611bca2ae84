package ascend

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/inplace"
)

// Region is the top left part of a tile, in elements, also for packed FP4.
type Region struct {
	Rows int `json:"rows"`
	Cols int `json:"cols"`
}

// TCVTOptions are the arguments of [TCVT]. The zero value converts the whole
// tile with the pair's defaults.
type TCVTOptions struct {
	// Rounding is the instruction's mode: NearestEven is RINT, NearestAway is
	// ROUND, Down is FLOOR, Up is CEIL, TowardZero is TRUNC and ToOdd is ODD.
	// The default is RINT. As on the device, FP8 and HiFloat8 destinations ignore
	// it. The instruction's NONE is TRUNC from a float to an integer, else RINT.
	Rounding lowp.Rounding

	// Saturate turns saturation on or off. Nil is the pair's default.
	Saturate *bool

	// Valid is the part to convert. Nil is the whole tile.
	Valid *Region

	// Workers and Counts are those of [cvt.Options].
	Workers int
	Counts  *cvt.Counts
}

// TCVT converts the valid region of src into that of dst, a tile of the same
// shape, by the rules of the [cvt.Ascend] profile. A pair of types or a rounding
// that the instruction lacks gives [lowp.ErrUnsupported].
//
// The rest of dst stays as it was, but for an FP4 destination. There each valid
// row is zero past the last whole pair of elements, so an odd number of valid
// columns loses the last one, as it does on the device.
func TCVT(dst, src lowp.Matrix, opt TCVTOptions) error {
	return TCVTContext(context.Background(), dst, src, opt)
}

// TCVTContext is [TCVT]. If ctx is cancelled it soon returns ctx's error, with dst partly written.
func TCVTContext(ctx context.Context, dst, src lowp.Matrix, opt TCVTOptions) error {
	valid, err := checkTiles(dst, src, opt.Valid)
	if err != nil {
		return err
	}
	mode, err := opt.mode(dst.Type(), src.Type())
	if err != nil {
		return err
	}
	toFP4 := dst.Type().Bits() == 4
	if toFP4 {
		valid.Cols &^= 1
	}
	err = cvt.MatrixContext(ctx, valid.of(dst), valid.of(src), mode, cvt.Options{Workers: opt.Workers, Counts: opt.Counts})
	if err == nil && toFP4 {
		clearRows(dst.Sub(0, valid.Cols, valid.Rows, dst.Cols()-valid.Cols))
	}
	return err
}

func (r Region) of(m lowp.Matrix) lowp.Matrix { return m.Sub(0, 0, r.Rows, r.Cols) }

// checkTiles returns the region to convert.
func checkTiles(dst, src lowp.Matrix, valid *Region) (Region, error) {
	if err := dst.CheckHost(); err != nil {
		return Region{}, fmt.Errorf("dst: %w", err)
	}
	if err := src.CheckHost(); err != nil {
		return Region{}, fmt.Errorf("src: %w", err)
	}
	switch {
	case dst.Rows() != src.Rows() || dst.Cols() != src.Cols():
		return Region{}, fmt.Errorf("%w: dst is %v and src is %v", lowp.ErrShape, dst, src)
	case inplace.Clash(dst, src):
		return Region{}, fmt.Errorf("%w: dst (%v) and src (%v)", lowp.ErrOverlap, dst, src)
	case valid == nil:
		return Region{src.Rows(), src.Cols()}, nil
	case min(valid.Rows, valid.Cols) < 0 || valid.Rows > src.Rows() || valid.Cols > src.Cols():
		return Region{}, fmt.Errorf("%w: the valid region %dx%d is not inside the %v tile", lowp.ErrShape, valid.Rows, valid.Cols, src)
	}
	return *valid, nil
}

func (opt TCVTOptions) mode(dst, src lowp.Type) (lowp.Mode, error) {
	mode, err := cvt.Ascend.Mode(dst, src)
	if err != nil {
		return lowp.Mode{}, err
	}
	// The device has these casts, and so has the profile, but not this instruction.
	if src == lowp.BF16 && (dst == lowp.HiF8 || dst == lowp.E8M0) || opt.Rounding == lowp.Hybrid {
		return lowp.Mode{}, fmt.Errorf("%w: TCVT does not convert %v to %v with %v rounding", lowp.ErrUnsupported, src, dst, opt.Rounding)
	}
	asked := lowp.Mode{Rounding: opt.Rounding, Saturate: mode.Saturate}
	if opt.Saturate != nil {
		asked.Saturate = *opt.Saturate
	}
	return cvt.Ascend.Adjust(dst, src, asked)
}

// clearRows zeroes the elements of a matrix of 4-bit codes, and its spare nibbles.
func clearRows(m lowp.Matrix) {
	grid := convert.GridOf(m)
	for row := 0; row < grid.Rows && grid.Cols > 0; row++ {
		clear(grid.From(row, 0)[:m.Type().RowBytes(grid.Cols&^1)])
		grid.SetCode(row, grid.Cols-1, 0)
		grid.ClearSpare(row, grid.Cols)
	}
}
