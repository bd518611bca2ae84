// Gen writes the value types of packages fp8, fp6, fp4 and bf16, one file
// each, under the module root that its argument names.
package main

import (
	"bytes"
	_ "embed"
	"fmt"
	gofmt "go/format"
	"log"
	"math"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/round"
)

// valueType is what the template knows of a type.
type valueType struct {
	Package, Name string
	Type          lowp.Type
	About         string // follows "Name is " in the type's comment
}

var valueTypes = []valueType{
	{"fp8", "E4M3", lowp.E4M3, "OCP's 8-bit float with 4 exponent and 3 fraction bits, also called\nE4M3FN. It has a NaN of each sign and no infinity."},
	{"fp8", "E5M2", lowp.E5M2, "OCP's 8-bit float with 5 exponent and 2 fraction bits. It is the\nupper byte of an IEEE half, with the same infinities and NaNs."},
	{"fp8", "E4M3FNUZ", lowp.E4M3FNUZ, "the 8-bit float with 4 exponent and 3 fraction bits of AMD's\ngfx942. It has no infinity and no -0: code 0x80 is its one NaN."},
	{"fp8", "E5M2FNUZ", lowp.E5M2FNUZ, "the 8-bit float with 5 exponent and 2 fraction bits of AMD's\ngfx942. It has no infinity and no -0: code 0x80 is its one NaN."},
	{"fp8", "HiF8", lowp.HiF8, "Ascend's HiFloat8, which has 3 fraction bits near 1 and fewer far from\nit. It has infinities and no -0: code 0x80 is its one NaN. Its codes are not\nin the order of their values."},
	{"fp8", "E8M0", lowp.E8M0, "the scale of the MX formats: code c is 2^(c-127), and 0xFF is NaN. It\nhas no sign, zero or infinity, so Go's zero value is 2^-127."},
	{"fp6", "E2M3", lowp.E2M3, "OCP's 6-bit float with 2 exponent and 3 fraction bits, in the low\nbits of a byte. It has no infinity and no NaN."},
	{"fp6", "E3M2", lowp.E3M2, "OCP's 6-bit float with 3 exponent and 2 fraction bits, in the low\nbits of a byte. It has no infinity and no NaN."},
	{"fp4", "E2M1", lowp.E2M1, "OCP's 4-bit float, in the low bits of a byte. Its magnitudes are 0,\n0.5, 1, 1.5, 2, 3, 4 and 6."},
	{"fp4", "E1M2", lowp.E1M2, "Ascend's other 4-bit float, in the low bits of a byte. Its magnitudes\nrun from 0 to 1.75 in steps of 0.25."},
	{"bf16", "BF16", lowp.BF16, "bfloat16, the upper half of a float32: 8 exponent and 7 fraction\nbits, with the same infinities and NaNs."},
}

// Format returns the type's descriptor.
func (v valueType) Format() *format.Format { return format.Of(v.Type) }

// Qualifier is what tells the type's functions and constants from the others in its package.
func (v valueType) Qualifier() string {
	if strings.EqualFold(v.Name, v.Package) {
		return ""
	}
	return v.Name
}

// Ties describes how the type rounds a tie.
func (v valueType) Ties() string {
	if round.Resolve(v.Type, 0, lowp.DefaultRounding) == lowp.NearestAway {
		return "away from zero"
	}
	return "to even"
}

// Beyond describes what becomes of values that the type lacks.
func (v valueType) Beyond() string {
	switch f := v.Format(); {
	case f.Sign == 0:
		return "Overflow, zero and negative values give NaN; underflow gives 2^-127."
	case f.Inf != 0:
		return "Overflow gives infinity."
	case f.NaN != 0:
		return "Overflow and infinity give NaN."
	}
	return "Overflow and infinity give the largest value of their sign; NaN gives +0."
}

// constant is a named code.
type constant struct {
	Name, About string
	Code        uint64
}

// Constants returns the type's limits and special values.
func (v valueType) Constants() []constant {
	f := v.Format()
	code := func(x float64) uint64 { return round.Float64(v.Type, x, lowp.Mode{}) }
	power := func(name string, exp int, about string) constant {
		return constant{name, fmt.Sprintf("2^%d, %s", exp, about), code(math.Ldexp(1, exp))}
	}
	all := []constant{
		{"One", "1", code(1)},
		{"Max", fmt.Sprint(f.Float64(f.Max), ", the largest finite value"), f.Max},
		power("SmallestNormal", f.Emin, "the least positive normal value"),
		power("SmallestNonzero", f.Least(), "the least positive value"),
		power("Epsilon", -f.Mant, "the gap between 1 and the next value up"),
	}
	if f.Inf != 0 {
		all = append(all, constant{"Inf", "positive infinity", f.Inf})
	}
	if f.NaN != 0 {
		all = append(all, constant{"NaN", "one of the codes for which IsNaN is true", f.NaN})
	}
	return all
}

func (v valueType) path(root string) string {
	return filepath.Join(root, v.Package, v.Type.String()+".go")
}

//go:embed value.tmpl
var templateText string

var valueTemplate = template.Must(template.New("").Funcs(template.FuncMap{"comment": strings.NewReplacer("\n", "\n// ").Replace}).Parse(templateText))

func (v valueType) source() ([]byte, error) {
	var text bytes.Buffer
	if err := valueTemplate.Execute(&text, v); err != nil {
		return nil, err
	}
	return gofmt.Source(text.Bytes())
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gen MODULE_ROOT")
	}
	for _, v := range valueTypes {
		text, err := v.source()
		if err == nil {
			err = os.WriteFile(v.path(os.Args[1]), text, 0o644)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
