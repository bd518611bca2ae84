package convert

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// Run converts n elements, the first of which has the given index for
// stochastic rounding. It keeps the nibble after an odd number of packed
// elements. The two may be the same memory if their elements are the same size.
func (p *Plan) Run(dst, src []byte, n int, index uint64) {
	switch {
	case p.route == scalar || p.prerounds > 0 && n < shortest:
		p.RunScalar(dst, src, n, index, nil, nil)
	case p.route == widening:
		Widen(native.Slice[float32](dst)[:n], p.from, src)
	case p.from != lowp.F64 && !FitsFloat32(p.from):
		p.throughFloat64(dst, src, n, index)
	case p.route == hardware && p.from == lowp.F64 && p.limit == 0:
		castFloat64s(dst, p.to, native.Slice[float64](src)[:n])
	case p.from == lowp.F32 && p.prerounds == 0 && p.limit == 0:
		p.fromFloat32(dst, native.Slice[float32](src)[:n])
	default:
		p.throughFloat32(dst, src, n, index)
	}
}

// throughFloat64 is for integers of 32 and 64 bits. A piece with one that float64 might not hold takes the scalar route.
func (p *Plan) throughFloat64(dst, src []byte, n int, index uint64) {
	var buffer [piece / 2]float64
	doubles := *p
	doubles.from = lowp.F64
	for at := 0; at < n; at += len(buffer) {
		out, in, values := dst[p.to.RowBytes(at):], src[p.from.RowBytes(at):], buffer[:min(len(buffer), n-at)]
		if WidenIntegers(values, p.from, in) {
			doubles.Run(out, native.Bytes(values), len(values), index+uint64(at))
		} else {
			p.RunScalar(out, in, len(values), index+uint64(at), nil, nil)
		}
	}
}

func (p *Plan) throughFloat32(dst, src []byte, n int, index uint64) {
	var buffer [piece]float32
	for at := 0; at < n; at += piece {
		out, in, room := dst[p.to.RowBytes(at):], src[p.from.RowBytes(at):], buffer[:min(piece, n-at)]
		switch values := asFloat32(room, p.from, in); {
		case p.limit != 0 && kernel.LargestBits(values) >= p.limit:
			p.RunScalar(out, in, len(values), index+uint64(at), nil, nil)
		case p.route == hardware && p.from == lowp.F64:
			castFloat64s(out, p.to, native.Slice[float64](in)[:len(values)])
		default:
			for i := range p.prerounds {
				p.prerounders[i].run(room, values, index+uint64(at))
				values = room
			}
			p.fromFloat32(out, values)
		}
	}
}

// asFloat32 returns the first len(room) values of src: where they lie if they
// are float32, and otherwise in room.
func asFloat32(room []float32, from lowp.Type, src []byte) []float32 {
	switch from {
	case lowp.F32:
		return native.Slice[float32](src)[:len(room)]
	case lowp.F64:
		kernel.RoundToOdd(room, native.Slice[float64](src))
	default:
		Widen(room, from, src)
	}
	return room
}

func (p *Plan) fromFloat32(dst []byte, src []float32) {
	switch p.route {
	case narrow8:
		p.narrow8.Narrow(dst, src)
	case narrow16:
		p.narrow16.Narrow(native.Slice[uint16](dst), src)
	case narrowInt8:
		kernel.NarrowInt8(dst, src, 1)
	case integers:
		p.integers.Narrow(dst, src)
	case lookup:
		p.lookup.Narrow(dst, p.to.IsPacked(), src)
	case fields:
		p.fields.narrow(native.Slice[uint16](dst), src)
	default:
		castFloat32s(dst, p.to, src)
	}
}
