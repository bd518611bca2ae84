//go:build !purego

package kernel

// The kernels for panels, in the order of the kinds of weights.
var (
	panelFloatsAVX2 = panelFloats{
		decode: [...]panelDecoder{panelDecodeNibbleAVX2, panelDecodeInt8AVX2, panelDecodeFP8AVX2, panelDecodeBF16AVX2, panelDecodeF16AVX2, panelDecodeF32AVX2},
		multiply: [...][]panelKernel{
			{{1, panelNibblex1AVX2}, {2, panelNibblex2AVX2}, {4, panelNibblex4AVX2}},
			{{1, panelInt8x1AVX2}, {2, panelInt8x2AVX2}, {4, panelInt8x4AVX2}},
			{{1, panelFP8x1AVX2}, {2, panelFP8x2AVX2}, {4, panelFP8x4AVX2}},
			{{1, panelBF16x1AVX2}, {2, panelBF16x2AVX2}, {4, panelBF16x4AVX2}},
			{{1, panelF16x1AVX2}, {2, panelF16x2AVX2}, {4, panelF16x4AVX2}},
			{{1, panelF32x1AVX2}, {2, panelF32x2AVX2}, {4, panelF32x4AVX2}},
		},
		two:        [...]twoPanelKernel{nil, nil, twoPanelsFP8AVX2, twoPanelsBF16AVX2, twoPanelsF16AVX2, twoPanelsF32AVX2},
		stagedRows: 13, stagedRows16: 97,
	}
	panelFloatsAVX512 = panelFloats{
		decode: [...]panelDecoder{panelDecodeNibbleAVX512, panelDecodeInt8AVX512, panelDecodeFP8AVX512, panelDecodeBF16AVX512, panelDecodeF16AVX512, panelDecodeF32AVX512},
		multiply: [...][]panelKernel{
			{{1, panelNibblex1AVX512}, {2, panelNibblex2AVX512}, {4, panelNibblex4AVX512}, {8, panelNibblex8AVX512}, {12, panelNibblex12AVX512}},
			{{1, panelInt8x1AVX512}, {2, panelInt8x2AVX512}, {4, panelInt8x4AVX512}, {8, panelInt8x8AVX512}, {12, panelInt8x12AVX512}},
			{{1, panelFP8x1AVX512}, {2, panelFP8x2AVX512}, {4, panelFP8x4AVX512}, {8, panelFP8x8AVX512}, {12, panelFP8x12AVX512}},
			{{1, panelBF16x1AVX512}, {2, panelBF16x2AVX512}, {4, panelBF16x4AVX512}, {8, panelBF16x8AVX512}, {12, panelBF16x12AVX512}},
			{{1, panelF16x1AVX512}, {2, panelF16x2AVX512}, {4, panelF16x4AVX512}, {8, panelF16x8AVX512}, {12, panelF16x12AVX512}},
			{{1, panelF32x1AVX512}, {2, panelF32x2AVX512}, {4, panelF32x4AVX512}, {8, panelF32x8AVX512}, {12, panelF32x12AVX512}},
		},
		two:        [...]twoPanelKernel{twoPanelsNibbleAVX512, twoPanelsInt8AVX512, twoPanelsFP8AVX512, twoPanelsBF16AVX512, twoPanelsF16AVX512, twoPanelsF32AVX512},
		stagedRows: 25, stagedRows16: 97,
	}
	panelIntsAVX2 = panelInts{
		two:     [...]twoPanelKernel{twoPanelsNibbleIntsAVX2, twoPanelsInt8IntsAVX2},
		arrange: [...]panelArranger{arrangeNibbleWordsAVX2, arrangeInt8PairsAVX2},
		multiply: [...][]panelKernel{
			{{1, panelNibbleIntsx1AVX2}, {2, panelNibbleIntsx2AVX2}, {4, panelNibbleIntsx4AVX2}},
			{{1, panelInt8Intsx1AVX2}, {2, panelInt8Intsx2AVX2}, {4, panelInt8Intsx4AVX2}},
		},
	}
	panelIntsAVXVNNI = panelInts{
		two:     [...]twoPanelKernel{twoPanelsNibbleIntsAVXVNNI, twoPanelsInt8IntsAVXVNNI},
		arrange: [...]panelArranger{arrangeNibbleVNNIAVX2, arrangeInt8VNNIAVX2},
		multiply: [...][]panelKernel{
			{{1, panelNibbleIntsx1AVXVNNI}, {2, panelNibbleIntsx2AVXVNNI}, {4, panelNibbleIntsx4AVXVNNI}},
			{{1, panelInt8Intsx1AVXVNNI}, {2, panelInt8Intsx2AVXVNNI}, {4, panelInt8Intsx4AVXVNNI}},
		},
	}
	panelIntsAVX512BW = panelInts{
		two:     [...]twoPanelKernel{twoPanelsNibbleIntsAVX512BW, twoPanelsInt8IntsAVX512BW},
		arrange: [...]panelArranger{arrangeNibbleWordsAVX2, arrangeInt8PairsAVX2},
		multiply: [...][]panelKernel{
			{{1, panelNibbleIntsx1AVX512BW}, {2, panelNibbleIntsx2AVX512BW}, {4, panelNibbleIntsx4AVX512BW}, {8, panelNibbleIntsx8AVX512BW}, {12, panelNibbleIntsx12AVX512BW}},
			{{1, panelInt8Intsx1AVX512BW}, {2, panelInt8Intsx2AVX512BW}, {4, panelInt8Intsx4AVX512BW}, {8, panelInt8Intsx8AVX512BW}, {12, panelInt8Intsx12AVX512BW}},
		},
	}
	panelIntsAVX512 = panelInts{
		two:     [...]twoPanelKernel{twoPanelsNibbleIntsAVX512, twoPanelsInt8IntsAVX512},
		arrange: [...]panelArranger{arrangeNibbleVNNIAVX2, arrangeInt8VNNIAVX2},
		multiply: [...][]panelKernel{
			{{1, panelNibbleIntsx1AVX512}, {2, panelNibbleIntsx2AVX512}, {4, panelNibbleIntsx4AVX512}, {8, panelNibbleIntsx8AVX512}, {12, panelNibbleIntsx12AVX512}},
			{{1, panelInt8Intsx1AVX512}, {2, panelInt8Intsx2AVX512}, {4, panelInt8Intsx4AVX512}, {8, panelInt8Intsx8AVX512}, {12, panelInt8Intsx12AVX512}},
		},
	}
)
