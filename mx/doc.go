// Package mx holds block-scaled matrices, in which the elements of each block
// share a scale: the OCP microscaling (MX) formats, NVFP4, and FP8, INT8
// or any other small type with floating-point scales.
//
// [Quantize] makes one from a plain matrix, [Wrap] from codes and scales that
// exist already, and [Dequantize] turns one back. Package gemm multiplies them
// as they are. An element's value is the unrounded product of its code's value,
// its block's scale and the matrix's global scale, if there is one.
package mx
