package convert

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// These convert to float32 or float64 as the language does, but for NaN, whose bits they fix.

const infinityBits = 0x7F800000

func castFloat32s(dst []byte, to lowp.Type, src []float32) {
	for at := 0; at < len(src); at += piece {
		out, in := dst[to.RowBytes(at):], src[at:min(at+piece, len(src))]
		if to == lowp.F32 {
			copy(out, native.Bytes(in))
		} else {
			kernel.WidenF32(native.Slice[float64](out)[:len(in)], in)
		}
		if kernel.LargestBits(in) > infinityBits {
			fixNaNs(out, to, native.Slice[uint32](native.Bytes(in)), lowp.F32)
		}
	}
}

func castFloat64s(dst []byte, to lowp.Type, src []float64) {
	for at := 0; at < len(src); at += piece {
		out, in := dst[to.RowBytes(at):], src[at:min(at+piece, len(src))]
		if to == lowp.F64 {
			copy(out, native.Bytes(in))
		} else {
			singles := native.Slice[float32](out)[:len(in)]
			if kernel.NarrowF64(singles, in); kernel.LargestBits(singles) <= infinityBits {
				continue
			}
		}
		fixNaNs(out, to, native.Slice[uint64](native.Bytes(in)), lowp.F64)
	}
}

// fixNaNs writes the quiet NaN, with its sign, for each NaN among some codes.
func fixNaNs[S uint32 | uint64](dst []byte, to lowp.Type, src []S, from lowp.Type) {
	f, sign, infinity := format.Of(to), S(format.Of(from).Sign), S(format.Of(from).Inf)
	for i, code := range src {
		if code&^sign > infinity {
			native.Store(dst, f.Bits, i, f.NaN|uint64(code>>(8*native.Size[S]()-1))*f.Sign)
		}
	}
}
