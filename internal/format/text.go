package format

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The text of a definition is described at lowp.ParseType. Files store it, so
// what it means can never change.

const packedSuffix = "x2"

// ErrUnknown reports text that is neither a name nor a whole definition.
var ErrUnknown = errors.New("unknown type")

// Parse returns the type that a name or a definition stands for. The text is in lower case.
func Parse(text string) (ID, error) {
	if id := named(text); id != 0 {
		return id, nil
	}
	text, packed := strings.CutSuffix(text, packedSuffix)
	if packed {
		text = strings.TrimSuffix(text, "_")
	}
	id := named(text)
	facts, err := table[id].Facts, error(nil)
	if id == 0 {
		facts, err = parseFacts(text)
	}
	switch {
	case err != nil:
		return 0, err
	case packed && (facts.Bits != 4 || table[id].Packed):
		return 0, errors.New("only a type of 4 bits is packed in pairs")
	case id == 0:
		id, err = Define(facts)
	}
	if packed {
		id = Of(id).Twin
	}
	return id, err
}

func named(text string) ID {
	for id := F64; id < FirstDefined; id++ {
		if f := &table[id]; text == f.Name || strings.Contains(f.Aliases, text) && slices.Contains(strings.Fields(f.Aliases), text) {
			return id
		}
	}
	return 0
}

// A scanner is the text that is still to be read.
type scanner string

func (s *scanner) take(word string) bool {
	rest, ok := strings.CutPrefix(string(*s), word)
	*s = scanner(rest)
	return ok
}

// number takes a word and the digits after it, if both are there.
func (s *scanner) number(word string, n *int) bool {
	rest, ok := strings.CutPrefix(string(*s), word)
	after := strings.TrimLeft(rest, "0123456789")
	value, err := strconv.ParseUint(rest[:len(rest)-len(after)], 10, 24)
	if ok = ok && err == nil; ok {
		*s, *n = scanner(after), int(value)
	}
	return ok
}

func parseFacts(text string) (Facts, error) {
	s := scanner(text)
	var width, precision int
	if (s.number("binary", &width) || s.number("p3109_k", &width)) && s.number("p", &precision) {
		if !slices.Contains([]scanner{"se", "sf", "ue", "uf"}, s) || precision < 1 || precision > width {
			return Facts{}, errors.New("a P3109 name has a width, a precision from 1 to that, s or u, and e or f, as binary8p4se does")
		}
		return p3109(width, precision, s[0] == 's', s[1] == 'e'), nil
	}
	s = scanner(text)
	unsigned := s.take("u")
	var exp, mant int
	if !s.number("e", &exp) || !s.number("m", &mant) {
		return Facts{}, ErrUnknown
	}
	bias := halfRange(exp)
	switch {
	case s.number("b-", &bias):
		bias = -bias
	case !s.number("b", &bias) && s != "fnuz":
		bias = usualBias(exp)
	}
	f := finite(exp, mant, bias)
	if unsigned {
		f.Bits, f.Signed, f.HasNegZero = exp+mant, false, false
	}
	err := f.parseSpecials(s)
	return f, err
}

// parseSpecials adds to a finite format the codes that are not numbers.
func (f *Facts) parseSpecials(s scanner) error {
	switch {
	case s == "": // named types differ in this, and a mistyped name must not become a new type
		return ErrUnknown
	case f.Bits <= widestFinite && s == "fn":
		return errors.New("at this width some write fn for a type with no NaN; say _finite or _nan1")
	case s.take("_ieee"):
		f.HasInf, f.HighNaNs = true, 1<<f.Mant-1
	case f.Signed && s.take("fnuz"):
		f.HasNegZero = false
	case s.take("fn"):
		f.HighNaNs = 1
	case !s.take("_finite"):
		var nans int
		f.HasInf = s.take("_inf")
		if !s.number("_nan", &nans) && s.take("_nan") {
			nans = 1
		}
		f.HighNaNs = uint64(nans)
	}
	if s.take("_uz") {
		f.HasNegZero = false
	} else if s.take("_nozero") {
		f.Coding = Powers
	}
	if s != "" {
		return fmt.Errorf("%q has no meaning there: a full definition reads like e5m3b12_inf_nan1_uz", string(s))
	}
	return nil
}

// widestFinite is the greatest width at which others write "fn" for a format with no NaN at all.
const widestFinite = 6

// halfRange is half the number of exponent fields: the bias of FNUZ and P3109 formats.
func halfRange(exp int) int { return 1 << min(exp, 24) / 2 }

func usualBias(exp int) int { return max(halfRange(exp)-1, 0) }

// p3109 returns a format of IEEE P3109, whose one NaN is in place of -0 or, with no sign, all ones.
func p3109(width, precision int, signed, extended bool) Facts {
	f := Facts{Coding: Fields, Bits: width, Mant: precision - 1, Signed: signed, HasInf: extended}
	if f.Bias = halfRange(f.ExponentBits()); !signed {
		f.HighNaNs = 1
	}
	return f
}

// text returns the definition that [Parse] reads as f.
func (f *Facts) text() string {
	pick := func(when bool, yes, no string) string {
		if when {
			return yes
		}
		return no
	}
	if f.Mant < f.Bits && *f == p3109(f.Bits, f.Mant+1, f.Signed, f.HasInf) {
		return fmt.Sprintf("binary%dp%d%s%s", f.Bits, f.Mant+1, pick(f.Signed, "s", "u"), pick(f.HasInf, "e", "f"))
	}
	exp := f.ExponentBits()
	stem, bias := fmt.Sprintf("%se%dm%d", pick(f.Signed, "", "u"), exp, f.Mant), fmt.Sprint("b", f.Bias)
	if *f == fnuz(exp, f.Mant, f.Bias) {
		return stem + bias + "fnuz"
	}
	stem += pick(f.Bias == usualBias(exp), "", bias)
	switch {
	case f.HasNegZero && f.hasIEEESpecials():
		return stem + "_ieee"
	case f.Bits > widestFinite && *f == fn(exp, f.Mant, f.Bias):
		return stem + "fn"
	}
	words := pick(f.HasInf, "_inf", "") + pick(f.HighNaNs > 0, fmt.Sprint("_nan", f.HighNaNs), "") +
		pick(f.Signed && !f.HasNegZero, "_uz", "") + pick(f.Coding == Powers, "_nozero", "")
	return stem + pick(words == "", "_finite", words)
}
