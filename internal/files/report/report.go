// Package report has the JSON forms of package golden's reports. JSON has no NaN
// and no 64-bit integers, so the reports' own structs will not do.
package report

import (
	"encoding/json"
	"math"
	"strconv"

	"github.com/lowp/lowp"
)

// Float is a float64 that JSON can carry whatever its value: an infinity or a
// NaN becomes the string "+Inf", "-Inf" or "NaN".
type Float float64

// MarshalJSON returns a number, or one of those strings.
func (f Float) MarshalJSON() ([]byte, error) {
	if x := float64(f); math.IsNaN(x) || math.IsInf(x, 0) {
		return json.Marshal(strconv.FormatFloat(x, 'g', -1, 64))
	}
	return json.Marshal(float64(f))
}

// Comparison is a golden.Report.
type Comparison struct {
	Pass      bool         `json:"pass"`
	Reason    string       `json:"reason,omitempty"`
	Tolerance string       `json:"tolerance"`
	GotType   lowp.Type    `json:"got_type"`
	WantType  lowp.Type    `json:"want_type"`
	Rows      int          `json:"rows"`
	Cols      int          `json:"cols"`
	Different int          `json:"different"`
	Outside   int          `json:"outside"`
	NonFinite int          `json:"non_finite"`
	MaxAbs    Float        `json:"max_abs"`
	MaxRel    Float        `json:"max_rel"`
	MaxULP    uint64       `json:"max_ulp"`
	MERE      Float        `json:"mere"`
	MARE      Float        `json:"mare"`
	Failures  Box          `json:"failures,omitzero"`
	Groups    []Group      `json:"groups,omitempty"`
	Causes    []Cause      `json:"causes"`
	Worst     []Difference `json:"worst"`
	Histogram []Bin        `json:"histogram"`
}

// Check is a golden.CheckReport.
type Check struct {
	Pass         bool        `json:"pass"`
	Verdict      string      `json:"verdict"`
	Detail       string      `json:"detail"`
	Probe        bool        `json:"probe"`
	Accumulation string      `json:"accumulate,omitempty"`
	Bound        *Bound      `json:"bound,omitempty"`
	Failed       int         `json:"failed"`
	Failures     Box         `json:"failures,omitzero"`
	Groups       []Group     `json:"groups,omitempty"`
	Causes       []Cause     `json:"causes"`
	Warnings     []string    `json:"warnings"`
	Comparison   *Comparison `json:"comparison,omitempty"`
}

// Suite is a golden.SuiteReport.
type Suite struct {
	Pass   bool   `json:"pass"`
	Right  int    `json:"right"`
	Wrong  int    `json:"wrong"`
	Errors int    `json:"errors"`
	Cases  []Case `json:"cases"`
}

// Case is a golden.CaseReport: a Check, or the error that kept it from being made.
type Case struct {
	Name  string `json:"name"`
	Error string `json:"error,omitempty"`
	*Check
}

// Bound says how much the error bound allowed.
type Bound struct {
	Accumulator string `json:"accumulator"`
	Slack       Float  `json:"slack"`
	Loose       bool   `json:"loose"`
}

// Box is a golden.Box.
type Box struct {
	Row  int `json:"row"`
	Col  int `json:"col"`
	Rows int `json:"rows"`
	Cols int `json:"cols"`
}

// Group is a golden.GroupReport.
type Group struct {
	Group  int `json:"group"`
	Row    int `json:"row"`
	Rows   int `json:"rows"`
	Failed int `json:"failed"`
}

// Cause is a golden.Cause.
type Cause struct {
	Kind    string `json:"kind"`
	Detail  string `json:"detail"`
	Operand string `json:"operand,omitempty"`
	K       *Range `json:"k,omitempty"`
}

// Range is the indices from From up to, but without, To.
type Range struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// Difference is a golden.Difference.
type Difference struct {
	Row      int    `json:"row"`
	Col      int    `json:"col"`
	GotCode  string `json:"got_code"`
	WantCode string `json:"want_code"`
	Got      Float  `json:"got"`
	Want     Float  `json:"want"`
	ULP      uint64 `json:"ulp"`
}

// Bin is a golden.Bin.
type Bin struct {
	Min   uint64 `json:"min_ulp"`
	Max   uint64 `json:"max_ulp"`
	Count int    `json:"count"`
}
