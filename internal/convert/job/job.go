// Package job is a conversion as the command and the C library are asked for
// one: a mode laid over a vendor's profile, and perhaps only part of a tile.
package job

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/golden/ascend"
)

// A Conversion holds the choices of lowp convert.
type Conversion struct {
	Mode lowp.Mode
	// SaturateGiven says that Mode.Saturate overrides the profile's, even if it is false.
	SaturateGiven bool
	Profile       cvt.Profile
	// Valid is the top left part to convert. Nil is everything.
	Valid   *ascend.Region
	Options cvt.Options
}

// ModeOf lays the choices that were given over the profile's defaults for a pair of types.
func (c Conversion) ModeOf(dst, src lowp.Type) (lowp.Mode, error) {
	if c.Profile == 0 {
		return c.Mode, nil
	}
	usual, err := c.Profile.Mode(dst, src)
	if err != nil {
		return usual, err
	}
	if !c.SaturateGiven {
		c.Mode.Saturate = usual.Saturate
	}
	return c.Profile.Adjust(dst, src, c.Mode)
}

// Run converts the valid part of src into that of dst. Ascend's FP4 follows TCVT, which writes whole pairs.
func (c Conversion) Run(ctx context.Context, backend accel.Backend, dst, src lowp.Matrix) error {
	mode, err := c.ModeOf(dst.Type(), src.Type())
	if err != nil {
		return err
	}
	if c.Profile == cvt.Ascend && dst.Type().Bits() == 4 {
		return ascend.TCVTContext(ctx, dst, src, ascend.TCVTOptions{
			Rounding: mode.Rounding, Saturate: new(mode.Saturate), Valid: c.Valid, Workers: c.Options.Workers, Counts: c.Options.Counts,
		})
	}
	if v := c.Valid; v != nil {
		dst, src = dst.Sub(0, 0, v.Rows, v.Cols), src.Sub(0, 0, v.Rows, v.Cols)
	}
	return backend.Convert(ctx, dst, src, mode, c.Options)
}
