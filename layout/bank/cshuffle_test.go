package bank_test

import (
	"errors"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/layout/bank"
)

func TestValuesComeOutInRowOrder(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		c := rapid.SampledFrom(must(bank.Suite(rapid.SampledFrom(amd).Draw(t, "target")))).Draw(t, "config").CShuffle
		c.WaveRaked = rapid.Bool().Draw(t, "wave-raked")
		c.WaveRows = rapid.IntRange(1, 4).Draw(t, "wave rows")
		c.BlockRows = c.MFMARows * c.WaveRows * rapid.IntRange(0, 4).Draw(t, "block")
		fix := must(c.Target.Search(must(c.Pattern())))
		for _, p := range []bank.Placement{must(c.Placement()), {Swizzle: fix.Swizzle}, {Padding: fix.Padding}} {
			if err := c.Verify(p); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// The registers are filled from the published formula, so neither LaneMap nor Verify takes part.
func TestSimulateWithRepeatedTiles(t *testing.T) {
	c := bank.CShuffle{Target: bank.GFX950, Type: lowp.F32, MFMARows: 32, MFMACols: 32, WaveRows: 2, WaveCols: 2, BlockRows: 128}
	const stride = 33
	registers := make([]float32, 256*stride)
	for thread := range 256 {
		w, l := thread/64, thread%64
		for i := range 32 {
			j, r := i/16, i%16
			row, col := (j*2+w/2)*32+8*(r/4)+4*(l/32)+r%4, w%2*32+l%32
			registers[thread*stride+i] = float32(row*64 + col)
		}
	}
	out := must(c.Simulate(lowp.MatrixOf(256, 32, registers).WithStride(stride), must(c.Placement())))
	if out.Rows() != 128 || out.Cols() != 64 {
		t.Fatalf("the tile is %v", out)
	}
	for i, x := range must(lowp.Elements[float32](out)) {
		if x != float32(i) {
			t.Fatalf("element %d is %v", i, x)
		}
	}
}

func TestTileHeightFollowsTheBlock(t *testing.T) {
	for _, c := range []struct {
		target                      bank.Target
		typ                         lowp.Type
		waveCols, block, wantHeight int
	}{
		{bank.GFX942, lowp.F32, 2, 0, 64},
		{bank.GFX942, lowp.F32, 2, 192, 192},
		{bank.GFX942, lowp.F32, 2, 512, 256},
		{bank.GFX942, lowp.F32, 2, 320, 64}, // four repeats do not divide the block
		{bank.GFX942, lowp.F32, 4, 256, 64}, // 128 KiB do not fit
		{bank.GFX950, lowp.F32, 4, 256, 256},
		{bank.GFX942, lowp.F16, 2, 512, 128},
		{bank.GFX942, lowp.E4M3, 2, 512, 64},
	} {
		shuffle := bank.CShuffle{Target: c.target, Type: c.typ, MFMARows: 32, MFMACols: 32, WaveRows: 2, WaveCols: c.waveCols, BlockRows: c.block}
		if got := must(shuffle.Pattern()).Rows; got != c.wantHeight {
			t.Errorf("%+v: the tile has %d rows", c, got)
		}
	}
}

func TestTornAccessesAreCaught(t *testing.T) {
	c := must(bank.FindConfig(bank.GFX942, "fp16_32x32x8_2x2")) // loads 16 bytes a lane
	for _, p := range []bank.Placement{{Swizzle: swizzle("1,3,4")}, {Swizzle: swizzle("1,0,12")}} {
		if err := c.Verify(p); !errors.Is(err, lowp.ErrValue) {
			t.Errorf("Verify(%v): got %v", p, err)
		}
		if _, _, err := c.Count(p); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("Count(%v): got %v", p, err)
		}
	}
}

func TestBadCShuffles(t *testing.T) {
	good := must(bank.FindConfig(bank.GFX942, "fp32_16x16x4_2x2")).CShuffle
	for name, c := range map[string]struct {
		spoil func(*bank.CShuffle, *bank.Placement)
		want  error
	}{
		"zero":          {func(c *bank.CShuffle, _ *bank.Placement) { *c = bank.CShuffle{} }, lowp.ErrOption},
		"NVIDIA":        {func(c *bank.CShuffle, _ *bank.Placement) { c.Target = bank.NVIDIA }, lowp.ErrUnsupported},
		"no type":       {func(c *bank.CShuffle, _ *bank.Placement) { c.Type = 0 }, lowp.ErrType},
		"f64":           {func(c *bank.CShuffle, _ *bank.Placement) { c.Type = lowp.F64 }, lowp.ErrType},
		"FP4":           {func(c *bank.CShuffle, _ *bank.Placement) { c.Type = lowp.E2M1 }, lowp.ErrType},
		"packed":        {func(c *bank.CShuffle, _ *bank.Placement) { c.Type = lowp.E2M1x2 }, lowp.ErrType},
		"tile":          {func(c *bank.CShuffle, _ *bank.Placement) { c.MFMARows = 8 }, lowp.ErrShape},
		"no waves":      {func(c *bank.CShuffle, _ *bank.Placement) { c.WaveCols = 0 }, lowp.ErrShape},
		"many waves":    {func(c *bank.CShuffle, _ *bank.Placement) { c.WaveRows = math.MaxInt }, lowp.ErrShape},
		"ragged rows":   {func(c *bank.CShuffle, _ *bank.Placement) { c.WaveCols = 3 }, lowp.ErrShape},
		"ragged block":  {func(c *bank.CShuffle, _ *bank.Placement) { c.BlockRows = 40 }, lowp.ErrShape},
		"wide swizzle":  {func(_ *bank.CShuffle, p *bank.Placement) { p.Swizzle = swizzle("1,20,1") }, lowp.ErrShape},
		"huge padding":  {func(_ *bank.CShuffle, p *bank.Placement) { p.Padding.Bytes = 1 << 24 }, lowp.ErrShape},
		"minus padding": {func(_ *bank.CShuffle, p *bank.Placement) { p.Padding = layout.Padding{Bytes: -4} }, lowp.ErrOption},
	} {
		shuffle, placement := good, bank.Placement{}
		c.spoil(&shuffle, &placement)
		_, _, countErr := shuffle.Count(placement)
		if verifyErr := shuffle.Verify(placement); !errors.Is(countErr, c.want) || !errors.Is(verifyErr, c.want) {
			t.Errorf("%s: got %v and %v, want %v", name, countErr, verifyErr, c.want)
		}
	}
}

func TestSimulateRefusesBadMatrices(t *testing.T) {
	c := must(bank.FindConfig(bank.GFX942, "fp32_16x16x4_2x2"))
	memory := make([]float32, 1024)
	registers, dst := lowp.MatrixOf(256, 4, memory), must(lowp.NewMatrix(lowp.F32, 32, 32))
	for i, bad := range []struct {
		dst, registers lowp.Matrix
		want           error
	}{
		{dst, lowp.Matrix{}, lowp.ErrType},
		{dst, must(lowp.NewMatrix(lowp.I32, 256, 4)), lowp.ErrType},
		{dst, registers.Sub(0, 0, 64, 4), lowp.ErrShape},
		{dst.Sub(0, 0, 32, 16), registers, lowp.ErrShape},
		{lowp.MatrixOf(32, 32, memory), registers, lowp.ErrOverlap},
	} {
		if err := c.SimulateInto(bad.dst, bad.registers, bank.Placement{}); !errors.Is(err, bad.want) {
			t.Errorf("case %d: got %v, want %v", i, err, bad.want)
		}
	}
}
