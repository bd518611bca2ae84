// Package tensorio reads and writes the files that hold low-precision data:
// raw bytes, numpy's .npy and .npz, safetensors (whole or in shards) and GGUF.
//
// [Open] reads only headers. A [Tensor] is a handle to data on disk, which can
// be narrowed with [Tensor.Index] and [Tensor.Slice] before any of it is read.
// Where a checkpoint keeps a weight as codes and scales, under any of the
// names that a [Convention] describes, the parts are joined into one Tensor,
// and [Tensor.ReadOperand] or [Tensor.Map] gives a scaled matrix that is ready to
// multiply. A weight with anything beside it that no convention accounts for is
// refused; see [Tensor.Err] and [File.Err].
//
// [Load] reads one matrix in one call, and [Save] writes one. A [Writer] writes
// a file of any size a band of rows at a time. With Save or a Writer,
// the file appears whole or not at all.
//
// Files are not trusted: every count in a header is checked against the size of
// the file before anything is allocated, and an error names the file and the cause.
package tensorio
