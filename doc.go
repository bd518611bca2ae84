// Package lowp is the root of a library for narrow floats: BF16, FP8, HiFloat8,
// FP6, FP4, and the block-scaled formats made of them, such as MX and NVFP4.
// The library converts, quantises and multiplies them, reads and writes models,
// and tests other people's kernels with no tolerance.
//
// This package holds what the others share: the element [Type], the rounding
// [Mode], the [Matrix] view and the errors.
//
// # Values
//
// Packages fp8, fp6, fp4 and bf16 have the value types. Package
// [github.com/lowp/lowp/cvt] converts between any two types, and
// rounds once:
//
//	q := cvt.To[fp8.E4M3](500.0, lowp.Mode{Saturate: true})
//	fmt.Println(q.Float32()) // 448
//
// A value is a named integer that holds a bit pattern, its code. So
// fp8.E4M3(2.0) is code 2 and not the number 2, and + adds codes. Use cvt.To and
// the types' methods. [DefineFloat] makes a type that has no name here.
//
// # Matrices and products
//
// [MatrixOf] views a slice as a row-major matrix, with no copy. Package
// [github.com/lowp/lowp/mx] quantises one so that each block of elements
// shares a scale, and [github.com/lowp/lowp/gemm] multiplies any two,
// plain or block-scaled:
//
//	w, err := mx.Quantize(lowp.MatrixOf(n, k, weights), mx.FP4, mx.Options{})
//	...
//	err = gemm.Mul(ctx, lowp.MatrixOf(m, n, y), lowp.MatrixOf(m, k, x), w, gemm.Options{TransB: true})
//
// A product is summed fast in float32, or exactly, or as a given GPU would sum
// it. gemm.Pack prepares weights that many products will use. Package
// [github.com/lowp/lowp/accel] runs the same operations on CUDA and AMX.
//
// # Files and models
//
// Package [github.com/lowp/lowp/tensorio] reads and writes raw, .npy,
// safetensors and GGUF files, and knows how quantised checkpoints store their
// scales. Package [github.com/lowp/lowp/checkpoint] quantises a whole
// model, for transformers, vLLM or llama.cpp to load.
//
// # Testing a kernel
//
// A golden is the output that a right kernel gives. Package
// [github.com/lowp/lowp/golden] draws inputs on which no sum can round,
// so that every right kernel gives the same bits, and names the bug in a kernel
// that does not. Package [github.com/lowp/lowp/lowptest] does that in
// a Go test, and [github.com/lowp/lowp/layout] puts matrices into the
// tiled orders that kernels read.
//
// # Errors
//
// Nothing panics on input. Bad arguments give an error that wraps one of the
// Err values, such as [ErrShape], before anything is written.
//
// The manual, which also covers the lowp command, Python and C, starts at
// https://github.com/lowp/lowp#manual.
package lowp
