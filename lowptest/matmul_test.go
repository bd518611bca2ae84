package lowptest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/lowptest"
)

type messages struct{ strings.Builder }

func (*messages) Helper()                             {}
func (m *messages) Errorf(format string, args ...any) { fmt.Fprintf(m, format, args...) }

func TestKernelAndMatmulNameTheBug(t *testing.T) {
	o := golden.MatmulOperand{Type: lowp.BF16, Fill: golden.Probe(0)}
	for k, words := range map[int]string{40: "", 32: "k = 32 to 39"} {
		var viaCase, inMemory messages
		passed := lowptest.Kernel(&viaCase, golden.Matmul{M: 8, N: 8, K: 40, A: o, B: o}, func(d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) error {
			err := gemm.Mul(t.Context(), d, a.(lowp.Matrix).Sub(0, 0, 8, k), b.(lowp.Matrix).Sub(0, 0, k, 8), gemm.Options{})
			lowptest.Matmul(&inMemory, d, a, b, opt)
			return err
		})
		for _, text := range []string{viaCase.String(), inMemory.String()} {
			if passed != (words == "") || passed != (text == "") || !strings.Contains(text, words) {
				t.Errorf("summing %d of 40: %v, %q", k, passed, text)
			}
		}
	}
}

func TestKernelFailsOneThatAddsToD(t *testing.T) {
	o := golden.MatmulOperand{Type: lowp.BF16, Fill: golden.Probe(0)}
	var m messages
	if lowptest.Kernel(&m, golden.Matmul{M: 8, N: 8, K: 40, A: o, B: o}, func(d lowp.Matrix, a, b lowp.Operand, _ gemm.Options) error {
		return gemm.Mul(t.Context(), d, a, b, gemm.Options{Beta: 1, C: d})
	}) || !strings.Contains(m.String(), "64 of 64") {
		t.Errorf("the message is %q", m.String())
	}
}
