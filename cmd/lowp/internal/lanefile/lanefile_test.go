package lanefile

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout/bank"
)

func TestAddressesAsPeopleWriteThem(t *testing.T) {
	want := []int{0, 128, bank.Inactive, 1024}
	for name, text := range map[string]string{
		"clean":         "0\n128\n-\n1024\n",
		"no last break": "0\n128\n-1\n1024",
		"Windows":       "\ufeff0\r\n128\r\n-\r\n1024\r\n\r\n",
		"old Mac":       "0\r128\r-\r1024\r",
		"UTF-16":        "\xff\xfe" + strings.Join(strings.Split("0\r\n128\r\n-\r\n1024\r\n", ""), "\x00") + "\x00",
		"hexadecimal":   "0x0\n0X80\n-\n0x0400\n",
		"leading zeros": "0000\n0128\n-\n1024\n",
		"spaces":        "  0\t\n\u00a0128 \n -\n1024\n\n",
		"comments":      "# wave 0\n\n0 # first\n// next\n128\n-\n1024\n",
		"C list":        "0,\n128,\n-1,\n1024,\n",
		"spreadsheet":   "\"Address\";\n\"0\";\n128.0;\n-;\n1024.00;\n;\n",
		"numpy":         "0.000000000000000000e+00\n1.280000000000000000e+02\n-1.000000000000000000e+00\n1.024000000000000000e+03\n",
		"numbered":      "lane,byte address\n3,1024\n\n0,0\n1,128\n",
		"lane last":     "Address (bytes)\tLane\n0\t0\n128\t1\n1024\t3\n",
		"printed":       "lane 1: 0x80\nlane 0: 0\nlane 2: -\nlane 3 = 1024\n",
	} {
		got, err := Read(strings.NewReader(text), bank.NVIDIA)
		if err != nil || !slices.Equal(got[:4], want) || slices.Max(append(got[4:], bank.Inactive)) != bank.Inactive {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestBlankLinesMaySeparateAWholeWarp(t *testing.T) {
	got, err := Read(strings.NewReader(strings.Repeat("4\n4\n4\n4\n\n", 8)), bank.NVIDIA)
	if err != nil || !slices.Equal(got, slices.Repeat([]int{4}, 32)) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestDoubtfulAddressesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "no addresses",
		"# only\n":                   "no addresses",
		"0\n\n8\n":                   "line 2 is blank",
		"O\n4\n":                     "line 1",
		"0\n1f0\n":                   "0x hexadecimal",
		"0\n1,024\n":                 "line 2",
		"1,024\n2,048\n":             "could be one number",
		"1 024\n2 048\n":             "could be one number",
		"0\n4.000\n":                 "thousands",
		"0\n4.5\n":                   "whole number",
		"0\nNaN\n":                   "neither a decimal",
		"0\n-8\n":                    "outside",
		"0x7ffd00000000\n":           "offsets into shared memory",
		"1e999\n":                    "outside",
		"0 4 8 12\n":                 "one lane a line",
		"0 0\n4\n":                   "one value",
		"0 0\n0 4\n":                 "gave lane 0 already",
		"0 0\n32 4\n":                "lanes 0 to 31",
		"lane,address,note\n0,4,x\n": "no others",
		"lane,address\n0,\n1,\n":     "one value",
		"\n4\n8\n":                   "line 1 is blank",
		"0\n#DIV/0!\n8\n":            "spreadsheet",
		"\"1,024\"\n":                "could be one number",
		"\x1b[2J\n":                  `"\x1b[2J"`,
		strings.Repeat("0\n", 33):    "33 addresses",
		strings.Repeat(" ", 1<<20+1): "over the limit",
	} {
		if _, err := Read(strings.NewReader(text), bank.NVIDIA); !errors.Is(err, lowp.ErrValue) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"0\n128\n-\n", "address,lane\n0x80,1\n", "lane 3: 1e3 # x\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addresses, err := Read(strings.NewReader(text), bank.GFX942)
		if err != nil {
			return
		}
		if _, err := bank.GFX942.Count(bank.Access{Bytes: 1, Addresses: addresses}); err != nil {
			t.Fatalf("%v were read, but: %v", addresses, err)
		}
	})
}
