// Package ascend makes goldens for kernels on Huawei's Ascend chips, and reads
// and writes the files of the vendor's test harnesses.
//
//   - [TCVT] converts a tile as the instruction of that name does, and
//     [WriteTCVTSuite] writes the cases of its test in pto-isa.
//   - [Matmul] multiplies MX operands in the layouts that the Matmul API of
//     Ascend C takes.
//   - [LtMatmul] is the counterpart of aclblasLtMatmul. [ReadLtCases] reads the
//     case file of its test in ops-blas, [LtCase.Run] makes a case's data as that
//     test does, and [WriteLtCases] writes it out.
//   - [ReadTCVTManifest] and [ReadLtManifest] open those folders again.
//
// The rules come from the vendor's manuals, sources and CPU references for the
// Ascend 950. Nothing here was checked on an Ascend device.
package ascend
