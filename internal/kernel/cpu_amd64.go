//go:build !purego

package kernel

import (
	"golang.org/x/sys/cpu"

	"github.com/lowp/lowp"
)

// vectorCPUs is the table of amd64, slowest first.
func vectorCPUs() []CPU {
	avx2 := plainGo.with("avx2", AVX2, func(c *CPU) {
		c.Float32.run, c.Float64.run = microKernel32AVX2, microKernel64AVX2
		c.Int32 = []Int32Kernel{vectorInt32(lowp.I16, lowp.I16, multiplyRowsInt16AVX2, multiplyRowInt16AVX2)}
		c.panelFloats, c.panelInts = &panelFloatsAVX2, &panelIntsAVX2
		c.blockInt = &blockIntKernels{
			wordSums: true,
			of16:     blockIntKernel{blockIntMultiply16AVX2, blockIntOffsets16AVX2},
			of32:     blockIntKernel{blockIntMultiply32AVX2, blockIntOffsets32AVX2},
		}
		c.gemv = &gemvKernels{
			nibblesBy16: {gemvNibbles16x1AVX2, gemvNibbles16x2AVX2, gemvNibbles16x4AVX2},
			nibblesBy32: {gemvNibbles32x1AVX2, gemvNibbles32x2AVX2, gemvNibbles32x4AVX2},
			nibblesInt8: {gemvNibblesInt8By32x1AVX2, gemvNibblesInt8By32x2AVX2, gemvNibblesInt8By32x4AVX2},
			fp8Weights:  {gemvBytes32x1AVX2, gemvBytes32x2AVX2, gemvBytes32x4AVX2},
			byteTable:   {gemvTable32x1AVX2, gemvTable32x2AVX2, gemvTable32x4AVX2},
			int8Weights: {gemvIntegers32x1AVX2, gemvIntegers32x2AVX2, gemvIntegers32x4AVX2},
			f16Weights:  {gemvF16x1AVX2, gemvF16x2AVX2, gemvF16x4AVX2},
			bf16Weights: {gemvBF16x1AVX2, gemvBF16x2AVX2, gemvBF16x4AVX2},
			f32Weights:  {gemvF32x1AVX2, gemvF32x2AVX2, gemvF32x4AVX2},
		}
	})
	avxVNNI := avx2.with("avx-vnni", VNNI256, func(c *CPU) {
		c.Int32 = []Int32Kernel{
			vectorInt32(lowp.U8, lowp.I8, multiplyRowsUSAVXVNNI, multiplyRowUSAVXVNNI),
			vectorInt32(lowp.I8, lowp.U8, multiplyRowsSUAVXVNNI, multiplyRowSUAVXVNNI),
		}
		c.panelInts, c.TileSide = &panelIntsAVXVNNI, 512
		c.blockInt = &blockIntKernels{
			of16: blockIntKernel{blockIntMultiply16AVXVNNI, blockIntOffsets16AVXVNNI},
			of32: blockIntKernel{blockIntMultiply32AVXVNNI, blockIntOffsets32AVXVNNI},
		}
	})
	skylake := avx2.with("avx512-skylake", AVX512, func(c *CPU) {
		c.Float32.run, c.Float32.tall, c.Float64.run = microKernel32AVX512, tallKernel32AVX512, microKernel64AVX512
		c.Int32 = []Int32Kernel{vectorInt32(lowp.I16, lowp.I16, multiplyRowsInt16AVX512, multiplyRowInt16AVX512)}
		c.panelFloats, c.panelInts, c.BandBytes = &panelFloatsAVX512, &panelIntsAVX512BW, 512<<10
		c.blockInt = &blockIntKernels{
			wordSums: true,
			of16:     blockIntKernel{blockIntMultiply16AVX512BW, blockIntOffsets16AVX512BW},
			of32:     blockIntKernel{blockIntMultiply32AVX512BW, blockIntOffsets32AVX512BW},
		}
	})
	avx512 := skylake.with("avx512", VNNI512, func(c *CPU) {
		c.Int32 = []Int32Kernel{
			vectorInt32(lowp.U8, lowp.I8, multiplyRowsUSAVX512, multiplyRowUSAVX512),
			vectorInt32(lowp.I8, lowp.U8, multiplyRowsSUAVX512, multiplyRowSUAVX512),
		}
		c.panelInts, c.TileSide = &panelIntsAVX512, 512
		c.blockInt = &blockIntKernels{
			of16: blockIntKernel{blockIntMultiply16AVX512, blockIntOffsets16AVX512},
			of32: blockIntKernel{blockIntMultiply32AVX512, blockIntOffsets32AVX512},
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

func isIntel() bool

func init() { prefetchesForIntel = isIntel() }
