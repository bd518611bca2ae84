package golden

import (
	"fmt"

	"github.com/lowp/lowp"
)

// PingPongCases returns the 24 cases of the test of Modular's ping-pong matmul
// for AMD GPUs: A·Bᵀ into float32, from inputs uniform in ±0.5. Seven have BF16
// inputs. The others have the given type, E4M3 or E4M3FNUZ, rounded from the
// same numbers. A name is bf16_MxNxK or fp8_MxNxK, and [PingPongTolerance] is their tolerance.
func PingPongCases(fp8 lowp.Type) ([]Matmul, error) {
	if fp8 != lowp.E4M3 && fp8 != lowp.E4M3FNUZ {
		return nil, fmt.Errorf("%w: the ping-pong cases' FP8 is e4m3 or e4m3fnuz, not %v", lowp.ErrType, fp8)
	}
	var cases []Matmul
	for _, group := range []struct {
		name string
		typ  lowp.Type
		n, k int
		ms   []int
	}{
		{"bf16", lowp.BF16, 4096, 4096, []int{16, 100, 128, 192, 300, 1000, 4096}},
		{"fp8", fp8, 4096, 4096, []int{128, 256, 288, 300, 512, 960, 992, 1000, 1001, 1024, 1088, 2048, 4096}},
		{"fp8", fp8, 2304, 16384, []int{256, 2048}},
		{"fp8", fp8, 16384, 2048, []int{256, 2048}},
	} {
		a := MatmulOperand{Type: group.typ, Fill: Fill{fillUniform, [2]float64{-0.5, 0.5}}}
		b := a
		b.Transpose = true
		for _, m := range group.ms {
			name := fmt.Sprintf("%s_%dx%dx%d", group.name, m, group.n, group.k)
			cases = append(cases, Matmul{Name: name, M: m, N: group.n, K: group.k, A: a, B: b})
		}
	}
	return cases, nil
}
