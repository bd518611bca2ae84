package main

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
)

// compareReport is golden.Report for JSON, which has no NaN and no 64-bit codes.
type compareReport struct {
	Pass      bool                `json:"pass"`
	Reason    string              `json:"reason,omitempty"`
	Tolerance string              `json:"tolerance"`
	GotType   lowp.Type           `json:"got_type"`
	WantType  lowp.Type           `json:"want_type"`
	Rows      int                 `json:"rows"`
	Cols      int                 `json:"cols"`
	Different int                 `json:"different"`
	Outside   int                 `json:"outside"`
	NonFinite int                 `json:"non_finite"`
	MaxAbs    jsonFloat           `json:"max_abs"`
	MaxRel    jsonFloat           `json:"max_rel"`
	MaxULP    uint64              `json:"max_ulp"`
	MERE      jsonFloat           `json:"mere"`
	MARE      jsonFloat           `json:"mare"`
	Causes    []compareCause      `json:"causes"`
	Worst     []compareDifference `json:"worst"`
	Histogram []compareBin        `json:"histogram"`
}

type compareCause struct {
	Kind   golden.CauseKind `json:"kind"`
	Detail string           `json:"detail"`
}

type compareDifference struct {
	Row      int       `json:"row"`
	Col      int       `json:"col"`
	GotCode  string    `json:"got_code"`
	WantCode string    `json:"want_code"`
	Got      jsonFloat `json:"got"`
	Want     jsonFloat `json:"want"`
	ULP      uint64    `json:"ulp"`
}

type compareBin struct {
	Min   uint64 `json:"min_ulp"`
	Max   uint64 `json:"max_ulp"`
	Count int    `json:"count"`
}

func newCompareReport(r golden.Report) compareReport {
	out := compareReport{
		Pass: r.Pass, Reason: r.Reason, Tolerance: r.Tolerance.String(),
		GotType: r.GotType.Unpacked(), WantType: r.WantType.Unpacked(), Rows: r.Rows, Cols: r.Cols,
		Different: r.Different, Outside: r.Outside, NonFinite: r.NonFinite,
		MaxAbs: jsonFloat(r.MaxAbs), MaxRel: jsonFloat(r.MaxRel), MaxULP: r.MaxULP,
		MERE: jsonFloat(r.MERE), MARE: jsonFloat(r.MARE),
		Causes: []compareCause{}, Worst: []compareDifference{}, Histogram: []compareBin{}, // [] and not null
	}
	for _, cause := range r.Causes {
		out.Causes = append(out.Causes, compareCause(cause))
	}
	for _, d := range r.Worst {
		out.Worst = append(out.Worst, compareDifference{
			d.Row, d.Col, hexCode(r.GotType, d.GotBits), hexCode(r.WantType, d.WantBits), jsonFloat(d.Got), jsonFloat(d.Want), d.ULP,
		})
	}
	for _, bin := range r.Histogram {
		out.Histogram = append(out.Histogram, compareBin(bin))
	}
	return out
}
