//go:build !purego

package kernel

import (
	"golang.org/x/sys/cpu"

	"github.com/lowp/lowp"
)

// vectorCPUs is the table of arm64, slowest first.
func vectorCPUs() []CPU {
	neon := plainGo.with("neon", NEON, func(c *CPU) {
		c.Float32.run, c.Float64.run = microKernel32Vector, microKernel64Vector
		c.panelFloats = &panelFloatsNEON
	})
	dot := neon.with("neon-dot", DotProduct, func(c *CPU) {
		c.Int32 = []Int32Kernel{
			vectorInt32(lowp.I8, lowp.I8, multiplyRowsSSDot, multiplyRowSSDot),
			vectorInt32(lowp.U8, lowp.U8, multiplyRowsUUDot, multiplyRowUUDot),
		}
		c.blockInt = &blockIntKernels{
			of16: blockIntKernel{blockIntMultiply16Dot, blockIntOffsets16Dot},
			of32: blockIntKernel{blockIntMultiply32Dot, blockIntOffsets32Dot},
		}
		c.panelInts = &panelIntsDot
	})
	return []CPU{neon, dot}
}

// Go's arm64 port requires Advanced SIMD, and the first row uses nothing newer than ARMv8.0.
func detect() Features {
	if cpu.ARM64.HasASIMDDP {
		return NEON | DotProduct
	}
	return NEON
}
