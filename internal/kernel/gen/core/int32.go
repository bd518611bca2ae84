package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// The micro-kernels of integer products are float32's, with another multiply-add:
// a 32-bit word of two int16 or four bytes stands where a float32 would.
func init() {
	sets["int32"] = func() {
		const parameters = "c []int32, ldc int, a, b []int32, depth, panels int, add bool"
		words := func(multiplyAdd func(...Op)) precision {
			return precision{size: 4, broadcast: VPBROADCASTD, fma: multiplyAdd, add: VPADDD, start: zero}
		}
		pairs := func(vector func() reg.VecVirtual) precision {
			return words(func(operands ...Op) {
				products, sum := vector(), operands[2]
				VPMADDWD(operands[0], operands[1], products)
				VPADDD(products, sum, sum)
			})
		}
		function("stripInt16AVX2", parameters, pairs(YMM).strip)
		function("stripInt16AVX512", parameters, pairs(ZMM).strip512)
		function("stripInt8AVXVNNI", parameters, words(VPDPBUSD).strip)
		function("stripInt8AVX512", parameters, words(VPDPBUSD).strip512)
		kernel("flipSignBits", "x []int32", func() {
			x, signs := walk("x", 32), load(splat(0x80808080))
			loop(length("x"), 8, func() { VMOVUPS(op3(VPXOR, x.Mem, signs), x.Mem) }, x)
		})
		kernel("addInt32", "acc, x []int32", func() {
			acc, x := walk("acc", 32), walk("x", 32)
			loop(length("acc"), 8, func() { VMOVUPS(op(VPADDD, x.Mem, load(acc.Mem)), acc.Mem) }, acc, x)
		})
	}
}
