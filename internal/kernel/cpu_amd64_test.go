//go:build linux && !purego && !race && !amd64.v3

package kernel

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

func TestARowNeedsAllItsFeatures(t *testing.T) {
	for have, want := range map[Features]string{
		AVX512 | VNNI512:                  "[]",
		AVX2 | VNNI512:                    "[avx2]",
		AVX2 | AVX512:                     "[avx2 avx512-skylake]",
		AVX2 | AVX512 | VNNI256 | VNNI512: "[avx2 avx-vnni avx512-skylake avx512]",
	} {
		if got := fmt.Sprint(supported(vectorCPUs(), have)); got != want {
			t.Errorf("features %b choose %s, want %s", have, got, want)
		}
	}
}

// A virtual machine can hide any one feature. The kernels that need it must then stay unused.
func TestHiddenFeaturesAreNotUsed(t *testing.T) {
	qemu, err := exec.LookPath("qemu-x86_64")
	if err != nil {
		t.Skip("this needs qemu-x86_64")
	}
	for _, hidden := range []string{"f16c", "fma", "avx2"} {
		run := exec.Command(qemu, "-cpu", "Haswell,-"+hidden, os.Args[0], "-test.run", "KernelsEqualTwins/(narrow16|float32)")
		if out, err := run.CombinedOutput(); err != nil {
			t.Errorf("without %s: %v\n%.500s", hidden, err, out)
		}
	}
}
