//go:build !purego

package kernel

import (
	"golang.org/x/sys/cpu"

	"github.com/lowp/lowp"
)

// vectorCPUs is the table of amd64, slowest first.
func vectorCPUs() []CPU {
	avx2 := plainGo.with("avx2", AVX2, func(c *CPU) {
		c.Float32.run, c.Float64.run, c.Int32.run = strip32AVX2, strip64AVX2, stripInt16AVX2
		c.blockInt = &blockIntKernels{
			wordSums: true,
			of16:     blockIntKernel{integerStrip16AVX2, integerOffsets16AVX2},
			of32:     blockIntKernel{integerStrip32AVX2, integerOffsets32AVX2},
		}
		c.gemv = &gemvKernels{
			nibblesBy16: {dotNibbles16x1AVX2, dotNibbles16x2AVX2, dotNibbles16x4AVX2},
			nibblesBy32: {dotNibbles32x1AVX2, dotNibbles32x2AVX2, dotNibbles32x4AVX2},
			nibblesInt8: {dotWhole32x1AVX2, dotWhole32x2AVX2, dotWhole32x4AVX2},
			fp8Weights:  {dotBytes32x1AVX2, dotBytes32x2AVX2, dotBytes32x4AVX2},
			byteTable:   {dotTable32x1AVX2, dotTable32x2AVX2, dotTable32x4AVX2},
			int8Weights: {dotIntegers32x1AVX2, dotIntegers32x2AVX2, dotIntegers32x4AVX2},
			f16Weights:  {dotF16x1AVX2, dotF16x2AVX2, dotF16x4AVX2},
			bf16Weights: {dotBF16x1AVX2, dotBF16x2AVX2, dotBF16x4AVX2},
			f32Weights:  {dotF32x1AVX2, dotF32x2AVX2, dotF32x4AVX2},
		}
	})
	avxVNNI := avx2.with("avx-vnni", VNNI256, func(c *CPU) {
		c.Int32.run, c.Int32.A, c.Int32.B = stripInt8AVXVNNI, lowp.U8, lowp.I8
		c.blockInt = &blockIntKernels{
			of16: blockIntKernel{integerStrip16AVXVNNI, integerOffsets16AVXVNNI},
			of32: blockIntKernel{integerStrip32AVXVNNI, integerOffsets32AVXVNNI},
		}
	})
	skylake := avx2.with("avx512-skylake", AVX512, func(c *CPU) {
		c.Float32.run, c.Float64.run, c.Int32.run = strip32AVX512, strip64AVX512, stripInt16AVX512
		c.blockInt = &blockIntKernels{
			wordSums: true,
			of16:     blockIntKernel{integerStrip16AVX512BW, integerOffsets16AVX512BW},
			of32:     blockIntKernel{integerStrip32AVX512BW, integerOffsets32AVX512BW},
		}
	})
	avx512 := skylake.with("avx512", VNNI512, func(c *CPU) {
		c.Int32.run, c.Int32.A, c.Int32.B = stripInt8AVX512, lowp.U8, lowp.I8
		c.blockInt = &blockIntKernels{
			of16: blockIntKernel{integerStrip16AVX512, integerOffsets16AVX512},
			of32: blockIntKernel{integerStrip32AVX512, integerOffsets32AVX512},
		}
	})
	return []CPU{avx2, avxVNNI, skylake, avx512}
}

func detect() (have Features) {
	x := &cpu.X86
	for feature, present := range map[Features]bool{
		AVX2:    x.HasAVX && x.HasAVX2 && x.HasFMA && hasF16C(),
		AVX512:  x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL,
		VNNI256: x.HasAVXVNNI,
		VNNI512: x.HasAVX512VNNI,
	} {
		if present {
			have |= feature
		}
	}
	return have
}

// hasF16C asks the processor, since package cpu does not report it. Every real
// chip with AVX2 has F16C, but a virtual machine can hide it.
func hasF16C() bool
