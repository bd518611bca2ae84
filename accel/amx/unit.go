//go:build cgo && linux && amd64 && !purego

package amx

/*
#cgo CFLAGS: -O2
#cgo noescape lowp_amx_pack
#cgo nocallback lowp_amx_pack
#cgo noescape lowp_amx_multiply
#cgo nocallback lowp_amx_multiply
#include "unit.h"
*/
import "C"

import "unsafe"

// unit chooses between the two builds of kernels.h.
type unit bool

const (
	tiles unit = true
	model unit = false // the tile instructions in plain C, which lets any machine test the rest
)

func tilesCompiled() bool { return C.lowp_amx_compiled() != 0 }

// pack is lowp_amx_pack.
func (u unit) pack(dst []uint32, dstStep int, src []float32, pitch, count int, alongRows, transpose bool, s *survey) {
	_ = dst[(count-1)*dstStep+tileWords-1]
	C.lowp_amx_pack(C.bool(u), (*C.uint32_t)(&dst[0]), C.long(dstStep), (*C.float)(&src[0]), C.long(pitch), C.long(count),
		C.bool(alongRows), C.bool(transpose), (*C.uint32_t)(&s.bits), (*C.uint32_t)(&s.belowLeast))
}

// multiply is lowp_amx_multiply.
func (u unit) multiply(sums []float32, pitch int, a, b, nextA, nextB []uint32, down, across, steps int, add bool) {
	words := func(s []uint32) *C.uint32_t { return (*C.uint32_t)(unsafe.SliceData(s)) }
	_, _, _ = sums[(down*blockSide-1)*pitch+across*blockSide-1], a[2*down*steps*tileWords-1], b[2*across*steps*tileWords-1]
	C.lowp_amx_multiply(C.bool(u), (*C.float)(&sums[0]), C.long(pitch), words(a), words(b), words(nextA), words(nextB),
		C.long(down), C.long(across), C.long(steps), C.bool(add))
}
