package ascend_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden/ascend"
)

const cleanCases = `case_name,dtypeA,dtypeB,dtypeD,M,N,K,transA,transB,lda,alpha,beta,C_is_null,scaleA_fill,expect_result
plain,FP32,FP32,FP32,4,5,6,N,T,,1.5,-0.25,false,none,SUCCESS
fp4,MXFP4_E2M1,MXFP4_E2M1,BF16,3,2,64,T,N,1024,2,0,true,VALUE_NORM_0,ACLBLAS_STATUS_INVALID_VALUE
`

var parsedCases = []ascend.LtCase{
	{Name: "plain", TypeA: lowp.F32, TypeB: lowp.F32, TypeD: lowp.F32, M: 4, N: 5, K: 6, TransB: true, Alpha: new(float32(1.5)), Beta: -0.25},
	{
		Name: "fp4", TypeA: lowp.E2M1, TypeB: lowp.E2M1, TypeD: lowp.BF16, M: 3, N: 2, K: 64, TransA: true, LDA: 1024,
		Alpha: new(float32(2)), NullC: true, ZeroScalesA: true, Expect: ascend.StatusInvalidValue,
	},
}

func edited(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(cleanCases) }

func readCases(text string) ([]ascend.LtCase, error) {
	cases, _, err := ascend.ReadLtCases(strings.NewReader(text))
	return cases, err
}

func TestCaseFilesAsPeopleSaveThem(t *testing.T) {
	header, _, _ := strings.Cut(cleanCases, "\n")
	for name, text := range map[string]string{
		"clean":           cleanCases,
		"BOM and CRLF":    "\uFEFF" + edited("\n", "\r\n"),
		"CR":              edited("\n", "\r"),
		"no last newline": strings.TrimSpace(cleanCases),
		"UTF-16 and tabs": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(edited(",", "\t"))),
		"semicolons":      edited(",", ";"),
		"decimal commas":  "sep=;\n" + edited(",", ";", ".", ","),
		"quoted commas":   edited("1.5", `"1,5"`, "-0.25", `"-0,25"`),
		"letter case":     strings.NewReplacer("PLAIN", "plain", "\nFP4", "\nfp4").Replace(strings.ToUpper(cleanCases)),
		"lower case":      strings.ToLower(cleanCases),
		"header words":    edited("case_name", "Case Name", "C_is_null", "c-is-null"),
		"blank rows":      edited("\n", "\n\n , ,,\n"),
		"titles":          "Cases for M, N, K\n\"12\" tiles,,,\n\n" + cleanCases,
		"comments":        "# M,N,K\n" + edited("\nfp4", "\n  # a 12\" tile\n\"# quoted, too\",,\nfp4"),
		"spaces":          edited(",", " ,\u00a0 "),
		"all quoted":      `"` + strings.TrimSuffix(edited(",", `","`, "\n", "\"\n\""), `"`),
		"empty columns":   "," + edited("\n", ",,\n,"),
		"notes":           edited("case_name,", "case_name,description,", "plain,", "plain,\"two\nlines, \"\"quoted\"\"\",", "\nfp4,", "\nfp4,caf\xe9,"),
		"header again":    edited("\nfp4", "\n"+header+"\nfp4"),
		"number formats":  edited("1024", "1024.00", "-0.25", "\u22122.5E-01", "true", "1", "ACLBLAS_STATUS_INVALID_VALUE", "3"),
		"other names":     edited("MXFP4_E2M1", "ACL_FLOAT4_E2M1", "BF16", "27", ",N,T,", ",111,ACLBLAS_OP_C,", "VALUE_NORM_0", "VALUE"),
	} {
		cases, err := readCases(text)
		if diff := cmp.Diff(parsedCases, cases); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestCaseFileErrorsNameThePlace(t *testing.T) {
	for text, want := range map[string]string{
		edited(",none,SUCCESS", ""):                        `line 2, column 14 ("scaleA_fill"): bad value: the row ends after 13`,
		"title\n\n" + edited("BF16", "F16"):                `line 5, column 4 ("dtypeD"): bad type: "F16" is none of`,
		edited("1.5", "1,5"):                               `line 2, column 16: bad value: "SUCCESS" is past the header's 15 columns`,
		edited("1024", "12x"):                              `line 3, column 10 ("lda"): bad value: "12x" is not a whole number`,
		edited("1024", "1.000"):                            `"1.000" is not a whole number`,
		edited("1024", "99999999999"):                      `is not a whole number from`,
		edited("1.5", `"1,500"`):                           `column 11 ("alpha"): bad value: "1,500" is not clear`,
		edited(",", ";", "1.5", "1.500", "-0.25", "-0,25"): `both -0,25 and 1.500`,
		edited("1.5", "1e39"):                              `"1e39" is not a finite float32`,
		edited("1.5", "nan"):                               `"nan" is not a finite float32`,
		edited("true", "WAHR"):                             `("C_is_null"): bad value: "WAHR" is not true or false`,
		edited(",N,T,", ",0,1,"):                           `("transA"): bad value: "0" is not N or T`,
		edited("none", "zeros"):                            `"zeros" is not a fill mode`,
		edited("SUCCESS", "OK"):                            `("expect_result"): bad option: status "OK"`,
		edited("1024", `10"24`):                            `line 3, column 10 ("lda"): bad value: bare "`,
		edited("plain", `"plain`):                          `line 2, column 1 ("case_name")`,
		edited("lda", "m"):                                 `line 1, column 10 ("m"): bad value: column 5 has the same name`,
		edited("\nfp4", "\nPlain"):                         `line 3, column 1 ("case_name"): bad value: case name "Plain" is also that of line 2`,
		edited("plain", "../up"):                           `line 2, column 1 ("case_name"): bad value: case name "../up" cannot name a folder`,
		edited("plain", "caf\xe9"):                         `UTF-8`,
		cleanCases + "Total,,,,,,,,,,,,,,":                 `line 4, column 5 ("M"): bad value: the row has no M, N or K`,
		cleanCases + "Total,,,,7,7,70,,,1024,3.5,-0.25,,,": `line 4: bad value: "Total" sums the rows above`,
		edited(",K,", ",depth,"):                           `no line is a header that names the columns M, N and K`,
		"":                                                 `no line is a header`,
		"M,N,K\n":                                          `no case follows the header on line 1`,
		"PK\x03\x04\x00":                                   `save it as CSV`,
	} {
		if cases, err := readCases(text); err == nil || cases != nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestCaseFileDefaultsAndUnknownColumns(t *testing.T) {
	cases, unknown, err := ascend.ReadLtCases(strings.NewReader("M,N,K,tranA,mere_threshold,random_seed\n1,,3,T,0.1,4294967295\n"))
	check(t, err)
	if diff := cmp.Diff([]ascend.LtCase{{Name: "case_1", M: 1, K: 3, Seed: 1<<32 - 1}}, cases); diff != "" || !slices.Equal(unknown, []string{"tranA"}) {
		t.Errorf("unknown columns %q\n%s", unknown, diff)
	}
}

func TestOnlyTheValueZeroClearsScales(t *testing.T) {
	for mode, want := range map[string]bool{
		"VALUE": true, "VALUE_0": true, "VALUE__NORM_N0.0_5": true, "VALUE_ALTER": true, "VALUE_BANDED_1_2": true, "VALUE_BANDED_1_2_0": true, "VALUE_1EN60": true,
		"none": false, "VALUE_NORM_1": false, "VALUE_1_0": false, "VALUE_BANDED_0_0_1": false, "VALUE_1EN3": false, "VALUE_INF": false, "VALUE_NAN": false,
		"RANDOM": false, "RANDOM_0": false, "INDEX_NORM_0": false, "NULLPTR": false,
	} {
		if cases, err := readCases("M,N,K,scaleB_fill\n1,1,32," + mode); err != nil || cases[0].ZeroScalesB != want {
			t.Errorf("%s: %v, %v", mode, cases, err)
		}
	}
}

func TestCaseFileLimit(t *testing.T) {
	for _, r := range []io.Reader{nil, rand.NewChaCha8([32]byte{})} { // the second never ends
		if _, _, err := ascend.ReadLtCases(r); !errors.Is(err, lowp.ErrValue) && !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%T: %v", r, err)
		}
	}
}

func TestHeaderSearchEnds(t *testing.T) {
	if _, err := readCases(strings.Repeat("a,b,c\n", 10000) + cleanCases); err == nil || !strings.Contains(err.Error(), "10000 lines searched") {
		t.Error(err)
	}
}

func FuzzReadLtCases(f *testing.F) {
	f.Add([]byte(cleanCases))
	f.Add([]byte(edited(",", ";", "1024", "-1")))
	f.Fuzz(func(t *testing.T, text []byte) {
		cases, _, err := ascend.ReadLtCases(bytes.NewReader(text))
		if (err == nil) != (len(cases) > 0) {
			t.Fatalf("%d cases and the error %v", len(cases), err)
		}
		for _, c := range cases {
			if strings.ContainsAny(c.Name, `/\`) || strings.Trim(c.Name, ".") == "" {
				t.Fatalf("the name %q leaves its folder", c.Name)
			}
			if max(c.M, c.N, c.K, c.LDA, c.LDB, c.LDC) <= 128 {
				if _, err := c.Run(t.Context(), ascend.LtRunOptions{Reference: ascend.Upstream}); ascend.StatusOf(err) == ascend.StatusExecutionFailed {
					t.Fatalf("%+v: %v", c, err)
				}
			}
		}
	})
}
