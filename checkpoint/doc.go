// Package checkpoint quantises, dequantises and examines models of any size in
// little memory. It is what the commands lowp quantize, dequantize and inspect
// call, and its reports marshal to the JSON that they print.
//
// [Quantize] and [Dequantize] take an open [tensorio.File], which may be a
// folder of shards, and write a file or a folder. [QuantizeTensor] and
// [DequantizeTensor] do the same for one tensor. An output appears whole or not
// at all, and never replaces a file that was read.
//
// Under another program's convention, such as [tensorio.CompressedTensors], only
// what that program loads quantised is chosen, and the model's configuration says
// what was written. A model that it could not load is refused with
// [lowp.ErrUnsupported] before anything is written.
//
// [List] describes a file from its headers, and [Summarize] reads a tensor
// through. [Try] tells what each format would cost and lose, and [Compare] how far
// two models are apart. To compute with a model's weights, see [tensorio.Tensor.Map]
// and [tensorio.Tensor.Gather].
package checkpoint
