// Command core generates the amd64 kernels for conversion, quantisation, layouts and
// matrix products. Each has a twin in package kernel that says what it does.
//
// Its argument names a set of kernels. It writes SET_amd64.s, the declarations
// in SET_amd64.go, and in SET_other.go stand-ins that let other builds compile,
// and that panic: only a caller that forgot to test its feature can reach one.
// A set that only amd64's own files name needs none.
package main

import (
	"flag"
	"go/format"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // avo is made to be read like assembly
)

// sets holds the function that emits each set.
var sets = map[string]func(){
	"core": coreKernels, "avx512": avx512Kernels, "quantize": quantizeKernels, "differ": differKernels,
	"shortcut": shortcutKernels, "preround": preroundKernels, "integer": integerKernels, "grid": gridKernels, "move": moveKernels,
	"pack": packKernels, "gemv": gemvKernels, "blockint": blockIntKernels, "int32": int32Kernels, "chip": chipSteps,
	"panel": panelKernels, "places": placesKernels,
}

// amd64Only has the sets that no portable file names.
var amd64Only = []string{"avx512", "gemv", "blockint", "panel"}

func main() {
	flag.Parse()
	set := flag.Arg(0)
	if sets[set] == nil {
		log.Fatalf("no set of kernels is named %q", set)
	}
	base := "../" + set
	check(flag.Set("pkg", "kernel"))
	check(flag.Set("out", base+"_amd64.s"))
	check(flag.Set("stubs", base+"_amd64.go"))
	ConstraintExpr("amd64,!purego")
	sets[set]()
	Generate()
	encodeAsVEX(base + "_amd64.s")

	if slices.Contains(amd64Only, set) {
		return
	}
	stubs, err := os.ReadFile(base + "_amd64.go")
	check(err)
	text, elsewhere := strings.ReplaceAll(string(stubs), "//go:noescape\n", ""), "!amd64 || purego"
	if set == "core" {
		write(base+"_vector_amd64.go", forward(text))
		text = strings.ReplaceAll(text, "AVX2(", "Vector(")
		elsewhere = "(!amd64 && !arm64) || purego" // command neon writes arm64's
	}
	text = strings.Replace(text, "amd64 && !purego", elsewhere, 1)
	write(base+"_other.go", declaration.ReplaceAllString(text, `$0 { panic("kernel: not in this build") }`))
}

var declaration = regexp.MustCompile(`(?m)^func .*$`)

func write(path, text string) {
	formatted, err := format.Source([]byte(text))
	check(err)
	check(os.WriteFile(path, formatted, 0o644))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
