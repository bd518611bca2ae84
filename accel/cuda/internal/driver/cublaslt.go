//go:build cgo && linux && (amd64 || arm64)

package driver

// #include "cublaslt.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
)

var loadBLAS = sync.OnceValue(func() bool {
	for major := min(driverVersion/1000, 13); major >= 12; major-- { // a release needs a driver of its own major version
		if library, err := openLibrary(fmt.Sprintf("libcublasLt.so.%d", major)); err == nil && C.bind_cublaslt(library) == nil {
			return true
		}
	}
	return false
})

// BLAS is cuBLASLt on one device.
type BLAS struct {
	handle C.Object
	device *Device
}

// BLAS returns a handle that lives until Close, or nil if cuBLASLt is not
// installed or does not start.
func (d *Device) BLAS() *BLAS {
	var handle C.Object
	if !loadBLAS() || d.own(C.cublasLtCreate(&handle), func() C.int { return C.cublasLtDestroy(handle) }) != nil {
		return nil
	}
	return &BLAS{handle, d}
}

// DataType is a cudaDataType.
type DataType int32

// The types that lowp hands to cuBLASLt.
const (
	F32  DataType = 0
	F16  DataType = 2
	BF16 DataType = 14
	E4M3 DataType = 28
	E5M2 DataType = 29
)

// Dense is a row-major matrix. Its address and its rows are aligned to 16 bytes.
type Dense struct {
	At                 Address
	Type               DataType
	Rows, Cols, Stride int
	Transposed         bool
}

// columnMajor returns the same memory as cuBLASLt sees it, which is the transpose.
func (m Dense) columnMajor() C.Dense {
	c := C.Dense{at: C.uint64_t(m.At), rows: C.uint64_t(m.Cols), cols: C.uint64_t(m.Rows), ld: C.uint64_t(m.Stride), _type: C.int32_t(m.Type)}
	if m.Transposed {
		c.transposed = 1
	}
	return c
}

// ErrNoAlgorithm says that cuBLASLt has no kernel for a product. Nothing was queued.
var ErrNoAlgorithm = errors.New("cuBLASLt has no algorithm")

// Workspace is the size that cuBLASLt's manual recommends for Hopper.
const Workspace = 32 << 20

// Mul queues D = alpha·op(A)·op(B). The space has Workspace bytes.
func (lt *BLAS) Mul(d, a, b Dense, alpha float32, space Address) error {
	switch status := C.multiply(lt.handle, d.columnMajor(), b.columnMajor(), a.columnMajor(), C.float(alpha),
		C.uint64_t(space), Workspace, lt.device.stream); status {
	case 0:
		return nil
	case C.NO_ALGORITHM:
		return ErrNoAlgorithm
	default:
		return fmt.Errorf("cuBLASLt status %d", status)
	}
}
