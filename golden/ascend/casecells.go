package ascend

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/ieee"
)

// caseColumns says how each column of a case file, by its key, sets a field.
// Those that map to nil are the vendor's too, but have no bearing on the data.
var caseColumns = map[string]func(*LtCase, cell) error{
	"casename":        func(c *LtCase, v cell) error { c.Name = v.text; return nil },
	"dtypea":          func(c *LtCase, v cell) error { return v.dtype(&c.TypeA) },
	"dtypeb":          func(c *LtCase, v cell) error { return v.dtype(&c.TypeB) },
	"dtypec":          func(c *LtCase, v cell) error { return v.dtype(&c.TypeC) },
	"dtyped":          func(c *LtCase, v cell) error { return v.dtype(&c.TypeD) },
	"m":               func(c *LtCase, v cell) error { return v.size(&c.M) },
	"n":               func(c *LtCase, v cell) error { return v.size(&c.N) },
	"k":               func(c *LtCase, v cell) error { return v.size(&c.K) },
	"transa":          func(c *LtCase, v cell) error { return v.transpose(&c.TransA) },
	"transb":          func(c *LtCase, v cell) error { return v.transpose(&c.TransB) },
	"lda":             func(c *LtCase, v cell) error { return v.size(&c.LDA) },
	"ldb":             func(c *LtCase, v cell) error { return v.size(&c.LDB) },
	"ldc":             func(c *LtCase, v cell) error { return v.size(&c.LDC) },
	"ldd":             func(c *LtCase, v cell) error { return v.size(&c.LDD) },
	"alpha":           func(c *LtCase, v cell) error { c.Alpha = new(float32); return v.real(c.Alpha) },
	"beta":            func(c *LtCase, v cell) error { return v.real(&c.Beta) },
	"algomode":        func(c *LtCase, v cell) error { c.NullAlgo = strings.EqualFold(v.text, "nullptr"); return nil },
	"cisnull":         func(c *LtCase, v cell) error { return v.flag(&c.NullC) },
	"handlenull":      func(c *LtCase, v cell) error { return v.flag(&c.NullHandle) },
	"computedescnull": func(c *LtCase, v cell) error { return v.flag(&c.NullDesc) },
	"alphanull":       func(c *LtCase, v cell) error { return v.flag(&c.NullAlpha) },
	"anull":           func(c *LtCase, v cell) error { return v.flag(&c.NullA) },
	"scaleafill":      func(c *LtCase, v cell) error { return v.zeroFill(&c.ZeroScalesA) },
	"scalebfill":      func(c *LtCase, v cell) error { return v.zeroFill(&c.ZeroScalesB) },
	"expectresult":    func(c *LtCase, v cell) error { return c.Expect.UnmarshalText([]byte(v.whole())) },
	"randomseed":      func(c *LtCase, v cell) error { return v.seed(&c.Seed) },
	"description":     nil,
	"merethreshold":   nil,
	"maremultiplier":  nil,
}

// cell is the trimmed text of a cell that is not empty.
type cell struct {
	text    string
	numbers *numberStyle
}

// numberStyle is what a file has shown of how it writes numbers.
type numberStyle struct {
	commaIsDecimal bool   // as a file with semicolons has it
	point, comma   string // a number seen with each decimal mark
}

func (v cell) isNot(what string) error {
	return fmt.Errorf("%w: %.40q is not %s", lowp.ErrValue, v.text, what)
}

var (
	zeroFraction = regexp.MustCompile(`[.,]0+$`)
	// thousands matches a number whose mark may as well group its digits.
	thousands = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
)

// number returns the text with a typeset minus sign made plain.
func (v cell) number() string { return strings.Replace(v.text, "\u2212", "-", 1) }

// whole returns a number without the zero decimals of a spreadsheet's 16.00.
func (v cell) whole() string {
	if thousands.MatchString(v.number()) {
		return v.text
	}
	return zeroFraction.ReplaceAllString(v.number(), "")
}

func (v cell) integer(lo, hi int64) (int64, error) {
	n, err := strconv.ParseInt(v.whole(), 10, 64)
	if err != nil || n < lo || n > hi {
		return 0, v.isNot(fmt.Sprintf("a whole number from %d to %d in plain digits", lo, hi))
	}
	return n, nil
}

// size takes negative numbers too, since a row may test that they are refused.
func (v cell) size(dst *int) error {
	n, err := v.integer(math.MinInt32, math.MaxInt32)
	*dst = int(n)
	return err
}

func (v cell) seed(dst *uint32) error {
	n, err := v.integer(0, math.MaxUint32)
	*dst = uint32(n)
	return err
}

func (v cell) real(dst *float32) error {
	text, style := v.number(), v.numbers
	x, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 32)
	if err != nil || !ieee.Finite(x) {
		return v.isNot("a finite float32 such as -1.5 or 2e-3")
	}
	switch {
	case strings.Contains(text, "."):
		style.point = text
	case thousands.MatchString(text) && !style.commaIsDecimal:
		return v.isNot("clear: write decimals with a point, and thousands with no mark")
	case strings.Contains(text, ","):
		style.comma = text
	}
	if style.comma != "" && thousands.MatchString(style.point) {
		return fmt.Errorf("%w: the file has both %.40s and %s, whose point may mark thousands; keep to one decimal mark",
			lowp.ErrValue, style.comma, style.point)
	}
	*dst = float32(x)
	return nil
}

func (v cell) flag(dst *bool) error {
	switch strings.ToLower(v.whole()) {
	case "true", "yes", "1":
		*dst = true
	case "false", "no", "0":
	default:
		return v.isNot("true or false")
	}
	return nil
}

// dtype takes the vendor's names and numbers, and lowp's names for those types.
func (v cell) dtype(dst *lowp.Type) error {
	switch strings.ToUpper(v.whole()) {
	case "0":
		*dst = lowp.F32
	case "27":
		*dst = lowp.BF16
	case "36", "MXFP8_E4M3FN", "MXFP8":
		*dst = lowp.E4M3
	case "40", "MXFP4_E2M1", "MXFP4":
		*dst = lowp.E2M1
	default:
		t, err := lowp.ParseType(v.text)
		if err != nil || !slices.Contains(caseTypes, t.Unpacked()) {
			return fmt.Errorf("%w: %.40q is none of FP32, BF16, MXFP8_E4M3FN, MXFP4_E2M1", lowp.ErrType, v.text)
		}
		*dst = t.Unpacked()
	}
	return nil
}

// transpose follows the vendor in taking every operation but N for T. It stops
// at 0 and 1, though: the vendor transposes for both, which nobody means.
func (v cell) transpose(dst *bool) error {
	name := strings.TrimPrefix(strings.ToUpper(v.whole()), "ACLBLAS_OP_")
	n, err := strconv.Atoi(name)
	switch {
	case name == "N" || n == 111:
	case name == "T" || name == "C" || name == "H" || name == "INVALID" || err == nil && n != 0 && n != 1:
		*dst = true
	default:
		return v.isNot("N or T")
	}
	return nil
}

// fillMode matches METHOD[_PATTERN][_v1[_v2]] and captures the method and v1.
var fillMode = func() *regexp.Regexp {
	const (
		number  = `[NP]?(?:(?:\d+\.?\d*|\.\d+)(?:E[NP]?\d+)?|INF|NAN)`
		pattern = `NORM|UPPER|LOWER|DIAG|ALTER|EXTREME|ILLCOND|BANDED(?:_+\d+){0,2}`
	)
	return regexp.MustCompile(`^_*(NULLPTR|INDEX|RANDOM|VALUE)(?:_+(?:` + pattern + `))?(?:_+(` + number + `))?(?:_+` + number + `)?_*$`)
}()

// zeroFill reads a fill mode for the one thing that it decides about scales:
// the value 0 makes every byte zero, and all else makes them random.
func (v cell) zeroFill(dst *bool) error {
	mode := strings.ToUpper(v.text)
	if mode == "NONE" {
		return nil
	}
	parts := fillMode.FindStringSubmatch(mode)
	if parts == nil {
		return v.isNot("a fill mode such as RANDOM, VALUE_NORM_0 or none")
	}
	method, first := parts[1], parts[2]
	x, err := strconv.ParseFloat(strings.NewReplacer("N", "-", "P", "+").Replace(first), 32) // INF and NAN fail, and are not 0
	*dst = method == "VALUE" && (first == "" || err == nil && x == 0)
	return nil
}
