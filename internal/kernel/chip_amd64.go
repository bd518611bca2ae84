//go:build !purego

package kernel

//go:generate go run -C gen ./chip -out ../chip_amd64.s -pkg kernel

//go:noescape
func chipStepsAVX2(acc *float32, stride int, a *ChipRowPanel, b *ChipColPanel, step *ChipStep, k0, k1 int) uint64

func chipSteps(acc []float32, stride int, a *ChipRowPanel, b *ChipColPanel, k0, k1 int, s *ChipStep) uint64 {
	if Has(AVX2) {
		return chipStepsAVX2(&acc[0], stride, a, b, s, k0, k1)
	}
	return chipStepsGo(acc, stride, a, b, k0, k1, s)
}
