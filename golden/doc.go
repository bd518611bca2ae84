// Package golden makes test cases for kernels and compares a kernel's results
// with them.
//
// A [Matmul] describes a product. It gives its inputs and its golden in memory,
// or writes them to a folder of raw files, which [ReadMatmulManifest] and
// [File.Read] read back. [File.ReadResult] reads a kernel's output to match.
//
// [Check] and [CheckCase] judge a kernel's product with no tolerance, and name the
// fault behind a wrong one. On a case with the fill [Probe], every order of summation
// gives the same bits, so they demand equality of any chip.
//
// [Compare] checks one matrix against another under a [Tolerance], by default
// bit for bit. Its [Report] has counts, the worst elements, a histogram of
// distances, and the likely causes that it can prove from the data. [ErrorMap]
// draws where the differences lie. Package lowptest wraps these for Go tests.
package golden
