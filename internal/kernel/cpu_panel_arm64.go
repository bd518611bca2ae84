//go:build !purego

package kernel

// The kernels for panels, in the order of the kinds of weights.
var (
	panelFloatsNEON = panelFloats{
		decode: [...]panelDecoder{panelDecodeNibbleNEON, panelDecodeInt8NEON, panelDecodeFP8NEON, panelDecodeBF16NEON, panelDecodeF16NEON, panelDecodeF32NEON},
		multiply: [...][]panelKernel{
			{{1, panelNibblex1NEON}, {2, panelNibblex2NEON}, {4, panelNibblex4NEON}},
			{{1, panelInt8x1NEON}, {2, panelInt8x2NEON}, {4, panelInt8x4NEON}},
			{{1, panelFP8x1NEON}, {2, panelFP8x2NEON}, {4, panelFP8x4NEON}},
			{{1, panelBF16x1NEON}, {2, panelBF16x2NEON}, {4, panelBF16x4NEON}},
			{{1, panelF16x1NEON}, {2, panelF16x2NEON}, {4, panelF16x4NEON}},
			{{1, panelF32x1NEON}, {2, panelF32x2NEON}, {4, panelF32x4NEON}},
		},
		stagedRows: 9,
	}
	panelIntsDot = panelInts{
		arrange: [...]panelArranger{arrangeNibbleDot, func(dst, src []byte, _, _, _ int) { copy(dst, src) }},
		multiply: [...][]panelKernel{
			{{1, panelNibbleIntsx1Dot}, {2, panelNibbleIntsx2Dot}, {4, panelNibbleIntsx4Dot}, {8, panelNibbleIntsx8Dot}},
			{{1, panelInt8Intsx1Dot}, {2, panelInt8Intsx2Dot}, {4, panelInt8Intsx4Dot}, {8, panelInt8Intsx8Dot}},
		},
	}
)
