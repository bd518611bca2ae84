package main

import (
	"fmt"
	"regexp"
	"strings"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // avo is made to be read like assembly
)

// portableKernels are those that every vector CPU has. Package kernel calls them by names that
// end in Vector, which each architecture defines. The AVX2 form serves where there is no
// AVX-512 one, and both take the same number of elements at a time.
var portableKernels = []struct {
	name, parameters string
	avx2, avx512     func()
}{
	{"narrow8", "dst []byte, src []float32, p *[8]uint32", func() { narrow(8, false) }, func() { narrow512(8, false) }},
	{"narrowScaled8", "dst []byte, src, factors []float32, p *[8]uint32", func() { narrow(8, true) }, func() { narrow512(8, true) }},
	{"lookup8", "dst []byte, src []float32, table *byte, p *[2]uint32", func() { lookup(8) }, func() { lookup512(8) }},
	{"narrow4", "dst []byte, src []float32, p *[8]uint32", func() { narrow(4, false) }, func() { narrow512(4, false) }},
	{"narrowScaled4", "dst []byte, src, factors []float32, p *[8]uint32", func() { narrow(4, true) }, func() { narrow512(4, true) }},
	{"lookup4", "dst []byte, src []float32, table *byte, p *[2]uint32", func() { lookup(4) }, func() { lookup512(4) }},
	{"narrowBF16", "dst []uint16, src []float32, p *[7]uint32", narrowBF16, narrowBF16x512},
	{"narrowF16", "dst []uint16, src []float32, p *[7]uint32", func() { narrow16(words("p", 7), roundF16) }, nil},
	{"narrowInt8", "dst []byte, src []float32, factor float32", narrowInt8, narrowInt8x512},

	{"widen8", "dst []float32, src []byte, planes *[16][2][32]byte", func() { widenTable(8) }, widenBytes512},
	{"widen4", "dst []float32, src []byte, planes *[16][2][32]byte", func() { widenTable(4) }, widenNibbles512},
	{"widenBF16", "dst []float32, src []uint16", func() { ymm.widen16(ymm.fromBF16, quieten) }, func() { zmm.widen16(zmm.fromBF16, quieten512) }},
	{"widenF16", "dst []float32, src []uint16", func() { ymm.widen16(ymm.fromF16, quieten) }, func() { zmm.widen16(zmm.fromF16, quieten512) }},
	{"widenF32", "dst []float64, src []float32", ymm.widenF32, zmm.widenF32},

	{"add", "acc, x []float32", arithmetic(VADDPS), nil},
	{"mul", "acc, x []float32", arithmetic(VMULPS), nil},
	{"div", "acc, x []float32", arithmetic(VDIVPS), nil},
	{"keepLarger", "acc, x []float32", keepLarger, nil},
	{"largest", "dst, src []float32, run int", largest, largest512},
	{"errors", "sums *[12]float64, x, y, limit []float32", errorSums, nil},

	{"microKernel32", "c []float32, ldc int, a, b, later []float32, kc, panels int, add bool", single.microKernel, single.microKernel512},
	{"transpose32", "dst []float32, ldd int, src []float32, lds, cols int", single.transposeBand, nil},
	{"scaleRuns32", "x, factors []float32, run int", func() { single.scaleRuns(ymm) }, func() { single.scaleRuns(zmm) }},
	{"microKernel64", "c []float64, ldc int, a, b, later []float64, kc, panels int, add bool", double.microKernel, double.microKernel512},
	{"transpose64", "dst []float64, ldd int, src []float64, lds, cols int", double.transposeBand, nil},
	{"scaleRuns64", "x, factors []float64, run int", func() { double.scaleRuns(ymm) }, func() { double.scaleRuns(zmm) }},
	{"survey", "s *[16]float64, x []float64", survey, nil},
}

func coreKernels() {
	for _, k := range portableKernels {
		kernel(k.name, k.parameters, k.avx2)
	}
}

func avx512Kernels() {
	for _, k := range portableKernels {
		if k.avx512 != nil {
			function(k.name+"AVX512", k.parameters, k.avx512)
		}
	}
	function("tallKernel32AVX512", "c []float32, ldc int, a, b, later []float32, kc, pairs int, add bool", single.tallKernel512)
}

var parameterType = regexp.MustCompile(` [^,]+(, |$)`)

// memoryBound matches the kernels that a quantiser runs, and the one that widens nibbles.
var memoryBound = regexp.MustCompile(`^(widen4|narrow|largest|scaleRuns32|widenB?F16)`)

// forward turns the declaration of each portable kernel into the function that chooses its form.
func forward(stubs string) string {
	for _, k := range portableKernels {
		declared := regexp.MustCompile(`func ` + k.name + `AVX2\((.*)\)`).FindStringSubmatch(stubs)
		arguments := parameterType.ReplaceAllString(declared[1], "$1")
		body := fmt.Sprintf("%sAVX2(%s)", k.name, arguments)
		if k.avx512 != nil {
			feature := "AVX512"
			if memoryBound.MatchString(k.name) {
				feature = "VNNI512" // on Skylake these gain nothing, and lower the clock for the kernels around them
			}
			body = fmt.Sprintf("if Has(%s) {\n%sAVX512(%s)\nreturn\n}\n%s", feature, k.name, arguments, body)
		}
		stubs = strings.Replace(stubs, declared[0], fmt.Sprintf("func %sVector(%s) {\n%s\n}", k.name, declared[1], body), 1)
	}
	return stubs
}
