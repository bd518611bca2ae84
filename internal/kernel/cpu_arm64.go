//go:build !purego

package kernel

// vectorCPUs is the table of arm64.
func vectorCPUs() []CPU {
	return []CPU{plainGo.with("neon", NEON, func(c *CPU) { c.Float32.run, c.Float64.run = microKernel32Vector, microKernel64Vector })}
}

// Go's arm64 port requires Advanced SIMD, and the kernels use nothing newer than ARMv8.0.
func detect() Features { return NEON }
