package kernel

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
)

//go:generate go run -C gen ./core pack

// These kernels decode a rectangle of an operand in one call. As they go they ask
// for later rows, since a processor does not foresee steps from page to page.

// PackStep is what the number of columns of such a rectangle must be a multiple of.
const PackStep = 32

// Packs reports whether these kernels are vectorised. Their twins are only for tests.
func Packs() bool { return Has(AVX2) }

// fp8Words returns how the codes of E4M3 or E5M2 become halves: the factor that
// shifts them, the mask, the bit that makes E4M3's NaN one, and the half's unit.
// E5M2 is the top of a half, and E4M3 one place lower is a half 256 times too small.
func fp8Words(t lowp.Type) [4]uint32 {
	if t == lowp.E4M3 {
		return [4]uint32{1 << 7 * everyHalf, 0xBFFF * everyHalf, 0x4000 * everyHalf, math.Float32bits(256)}
	}
	return [4]uint32{1 << 8 * everyHalf, 0xFFFF * everyHalf, 0, math.Float32bits(1)}
}

// DecodeByRuns decodes E4M3 or E5M2 into rows that are ldd apart, and multiplies
// each run of 32 by the value of its one-byte scale.
func DecodeByRuns(dst []float32, ldd int, t lowp.Type, src Rows, rows, cols int, scales Rows, values *Widener) {
	dst, src, scales = dst[:(rows-1)*ldd+cols], src.holding(rows, cols), scales.holding(rows, cols/PackStep)
	switch words := fp8Words(t); {
	case Has(AVX512):
		decodeByRunsAVX512(dst, ldd, src.Data, src.Pitch, rows, cols, &words, scales.Data, scales.Pitch, &values.values)
	case Has(AVX2):
		decodeByRunsAVX2(dst, ldd, src.Data, src.Pitch, rows, cols, &words, scales.Data, scales.Pitch, &values.values)
	default:
		decodeGo(dst, ldd, t, src, rows, cols, func(i, j int) float32 { return values.Value(scales.Data[i*scales.Pitch+j/PackStep]) })
	}
}

// DecodeByColumns is DecodeByRuns with a factor for each column.
func DecodeByColumns(dst []float32, ldd int, t lowp.Type, src Rows, rows int, factors []float32) {
	cols := len(factors)
	dst, src = dst[:(rows-1)*ldd+cols], src.holding(rows, cols)
	switch words := fp8Words(t); {
	case Has(AVX512):
		decodeByColumnsAVX512(dst, ldd, src.Data, src.Pitch, rows, cols, &words, factors)
	case Has(AVX2):
		decodeByColumnsAVX2(dst, ldd, src.Data, src.Pitch, rows, cols, &words, factors)
	default:
		decodeGo(dst, ldd, t, src, rows, cols, func(_, j int) float32 { return factors[j] })
	}
}

func decodeGo(dst []float32, ldd int, t lowp.Type, src Rows, rows, cols int, factor func(i, j int) float32) {
	for i := range rows {
		for j, code := range src.Data[i*src.Pitch:][:cols] {
			dst[i*ldd+j] = float32(format.Of(t).Float64(uint64(code))) * factor(i, j)
		}
	}
}

// ExpandNibbles writes the table's byte for each packed 4-bit code.
func ExpandNibbles(dst, src Rows, rows, cols int, table *[16]byte) {
	dst, src = dst.holding(rows, cols), src.holding(rows, cols/2)
	if Packs() {
		expandNibblesAVX2(dst.Data, dst.Pitch, src.Data, src.Pitch, rows, cols, table)
		return
	}
	if Has(NEON) {
		expandNibblesNEON(dst.Data, dst.Pitch, src.Data, src.Pitch, rows, cols, table)
		return
	}
	for i := range rows {
		for j := range cols {
			dst.Data[i*dst.Pitch+j] = table[native.Load(src.Data[i*src.Pitch:], 4, j)]
		}
	}
}

// Prefetch asks for the first n bytes of b in the second-level cache.
func Prefetch(b []byte, n int) {
	if Packs() && len(b) > 0 {
		prefetchAVX2(&b[0], n)
	}
}
