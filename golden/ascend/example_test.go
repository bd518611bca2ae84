package ascend_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/layout"
)

func ExampleTCVT() {
	src := lowp.MatrixOf(1, 4, []float32{2.5, -1.5, 40000, 7})
	for _, saturate := range []*bool{nil, new(true)} { // float32 to int16 wraps by default
		out := make([]int16, 4)
		err := ascend.TCVT(lowp.MatrixOf(1, 4, out), src, ascend.TCVTOptions{
			Rounding: lowp.NearestEven,
			Saturate: saturate,
			Valid:    &ascend.Region{Rows: 1, Cols: 3},
		})
		fmt.Println(out, err)
	}
	// Output:
	// [2 -2 -25536 0] <nil>
	// [2 -2 32767 0] <nil>
}

func ExampleMatmul() {
	// A 2 × 64 matrix of FP4 ones in NZ, which pads it to 16 rows, times a 64 × 3 one in ND.
	a := ascend.MatmulOperand{
		Codes: lowp.MatrixOfBytes(lowp.E2M1x2, 16, 64, slices.Repeat([]byte{0x22}, 16*32)), Layout: layout.NZ,
		Scales: []byte{127, 127, 128, 128},
	}
	b := ascend.MatmulOperand{
		Codes: lowp.MatrixOfBytes(lowp.E2M1x2, 3, 64, slices.Repeat([]byte{0x22}, 3*32)), Transpose: true,
		Scales: slices.Repeat([]byte{127}, 6),
	}
	d, err := ascend.Matmul(context.Background(), a, b, ascend.MatmulOptions{
		M: 2, N: 3, K: 64, Bias: lowp.MatrixOf(1, 3, []float32{0, 0.5, 1}),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(lowp.Elements[float32](d))
	// Output: [64 64.5 65 128 128.5 129] <nil>
}

func ExampleLtMatmul() {
	ctx, out := context.Background(), make([]float32, 2)
	d := lowp.MatrixOf(1, 2, out)
	a := lowp.MatrixOf(1, 2, []float32{1, 2})
	b := lowp.MatrixOf(2, 2, []float32{3, 4, 0, 5, 6, 0}).WithStride(3) // ldb = 3

	fmt.Println(ascend.StatusOf(ascend.LtMatmul(ctx, d, a, b, ascend.LtOptions{})), out)
	fmt.Println(ascend.LtMatmul(ctx, d, a, b, ascend.LtOptions{Beta: 1}))
	// Output:
	// SUCCESS [13 16]
	// INVALID_VALUE: bad option: beta is 1 and C is null
}

func ExampleReadLtCases() {
	cases, _, err := ascend.ReadLtCases(strings.NewReader(`case_name,dtypeA,dtypeB,dtypeD,M,N,K
small,MXFP8_E4M3FN,MXFP8_E4M3FN,BF16,16,16,32
ragged,MXFP8_E4M3FN,MXFP8_E4M3FN,BF16,16,16,31
`))
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range cases {
		if data, err := c.Run(context.Background(), ascend.LtRunOptions{}); err != nil {
			fmt.Println(c.Name, err)
		} else {
			fmt.Println(c.Name, data.D)
		}
	}
	// Output:
	// small 16x16 bf16
	// ragged INVALID_VALUE: bad shape: K is 31, but e4m3 operands need a multiple of 32
}
