// Package checkpoint quantises, dequantises and examines models of any size in
// little memory. It is what the commands lowp quantize, dequantize and inspect
// call, and its reports marshal to the JSON that they print.
//
// [Quantize] and [Dequantize] take an open [tensorio.File], which may be a
// folder of shards, and write a file or a folder. [QuantizeTensor] and
// [DequantizeTensor] do the same for one tensor. An output appears whole or not
// at all, and never replaces a file that was read.
//
// [List] describes a file from its headers, and [Summarize] reads a tensor
// through. [TryTensor] tells what each format would cost and lose.
package checkpoint
