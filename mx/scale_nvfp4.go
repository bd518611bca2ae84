package mx

import (
	"cmp"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/round"
)

// The recipes for E4M3 scales under a global one. Every product and quotient is
// a single float32 operation, and the conversions keep the compiler from fusing any.

const (
	largestE4M3     = 448
	leastE4M3       = 0x1p-9
	leastNormalE4M3 = 0x1p-6
)

var (
	toE4M3     = convert.NewPlan(lowp.E4M3, lowp.F32, lowp.Mode{Saturate: true})
	eighthE4M3 = byte(round.Float64(lowp.E4M3, 0.125, lowp.Mode{}))
)

// usableOrOne replaces a global scale of zero or infinity, which a tensor of zeros or of tiny values gives.
func usableOrOne(global float32) float32 {
	if global == 0 || !ieee.Finite(global) {
		return 1
	}
	return global
}

func globalFactor(amax, span float32) float32 { return usableOrOne(amax / span) }

func globalDivisor(amax, span float32) float32 { return usableOrOne(float32(1/amax) * span) }

func cappedGlobalDivisor(amax, span float32) float32 {
	return usableOrOne(min(span/amax, math.MaxFloat32))
}

func invertibleGlobalFactor(amax, span float32) float32 {
	if global := globalFactor(amax, span); ieee.Finite(1 / global) {
		return global
	}
	return 1
}

// storeE4M3 rounds the scales to their codes, and replaces each by its code's value.
func storeE4M3(codes []byte, scales []float32) {
	narrow(&toE4M3, codes, scales, 0)
	convert.Widener(lowp.E4M3).Bytes(scales, codes)
}

func (s *scaler) modelOpt(codes []byte, blocks []float32) {
	g := s.global
	for i, amax := range blocks {
		blocks[i] = max(cmp.Or(amax/float32(s.largest*g), 1), leastE4M3)
	}
	storeE4M3(codes, blocks)
	for i, scale := range blocks {
		blocks[i] = scale * g
	}
}

func (s *scaler) torchAO(codes []byte, blocks []float32) {
	g := s.global
	for i, amax := range blocks {
		blocks[i] = max(float32(amax/s.largest)/g, leastNormalE4M3)
	}
	storeE4M3(codes, blocks)
	for i, scale := range blocks {
		blocks[i] = float32(1/g) / scale
	}
}

func (s *scaler) compressedTensors(codes []byte, blocks []float32) {
	g := s.global
	for i, amax := range blocks {
		blocks[i] = g * float32(amax/s.largest)
	}
	storeE4M3(codes, blocks)
	for i, scale := range blocks {
		if scale == 0 {
			codes[i], scale = eighthE4M3, 0.125 // E4M3's epsilon, which that library puts in place of zero
		}
		blocks[i] = scale / g
	}
}

func (s *scaler) transformerEngine(codes []byte, blocks []float32) {
	g := s.global
	for i, amax := range blocks {
		blocks[i] = amax * float32(g*float32(1/s.largest))
	}
	storeE4M3(codes, blocks)
	for i, scale := range blocks {
		blocks[i] = min(1/float32(scale*float32(1/g)), math.MaxFloat32)
	}
}

func (s *scaler) flashInfer(codes []byte, blocks []float32) {
	g := s.global
	for i, amax := range blocks {
		blocks[i] = g * float32(amax*float32(1/s.largest))
	}
	storeE4M3(codes, blocks)
	for i, scale := range blocks {
		blocks[i] = reciprocalOrZero(scale * float32(1/g))
	}
}
