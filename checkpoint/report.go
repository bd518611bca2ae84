package checkpoint

import (
	"encoding/json"
	"math"

	"github.com/lowp/lowp/internal/files/report"
	"github.com/lowp/lowp/mx"
)

// A Report says what became of each tensor.
type Report struct {
	Output   string   `json:"output"`
	Tensors  []Result `json:"tensors"`
	BytesIn  int64    `json:"bytes_in"`  // of the tensors, without headers
	BytesOut int64    `json:"bytes_out"` // likewise
	// BytesOther counts the files that go into a folder with the tensors, such as a tokenizer's.
	BytesOther int64    `json:"bytes_other,omitempty"`
	DryRun     bool     `json:"dry_run,omitempty"`
	*Quality            // of the converted tensors together; nil if none was measured
	Warnings   []string `json:"warnings"`
}

// A Result is one tensor's line in a [Report].
type Result struct {
	Name          string  `json:"name"`
	Shape         []int   `json:"shape"`
	Action        Action  `json:"action"`
	From          string  `json:"from"` // a type, or a format and any unusual block
	To            string  `json:"to,omitempty"`
	BytesIn       int64   `json:"bytes_in"`
	BytesOut      int64   `json:"bytes_out"`
	*Quality              // nil unless the tensor was converted
	GlobalScale   float32 `json:"global_scale,omitempty"`   // NVFP4's multiplier
	GlobalDivisor float32 `json:"global_divisor,omitempty"` // or its divisor
	Note          string  `json:"note,omitempty"`
}

// Action is what was done to a tensor.
type Action string

// The actions.
const (
	Quantized   Action = "quantized"
	Dequantized Action = "dequantized"
	Copied      Action = "copied"
	Dropped     Action = "dropped"
)

// Quality is what a conversion lost.
type Quality struct {
	SQNR         Float   `json:"sqnr_db"`
	Clipped      int64   `json:"clipped"`
	ClippedShare float64 `json:"clipped_share"`

	loss mx.Loss // the sums that the other fields come from
}

func qualityOf(l mx.Loss) *Quality {
	return &Quality{Float(l.SQNR()), l.Clipped, l.ClippedShare(), l}
}

// plus returns the quality of two parts together. Either may be nil.
func (q *Quality) plus(other *Quality) *Quality {
	switch {
	case other == nil:
		return q
	case q == nil:
		return qualityOf(other.loss)
	}
	return qualityOf(q.loss.Add(other.loss))
}

// addUp sets the totals from the tensors' lines.
func (r *Report) addUp() {
	for _, t := range r.Tensors {
		r.BytesIn, r.BytesOut, r.Quality = r.BytesIn+t.BytesIn, r.BytesOut+t.BytesOut, r.plus(t.Quality)
	}
}

// A Float is a float64 that JSON can carry whatever its value: an infinity or a
// NaN is the string "+Inf", "-Inf" or "NaN".
type Float float64

// MarshalJSON returns a number, or one of the three strings.
func (f Float) MarshalJSON() ([]byte, error) { return report.Float(f).MarshalJSON() }

// UnmarshalJSON reads what MarshalJSON writes.
func (f *Float) UnmarshalJSON(text []byte) error {
	switch string(text) {
	case `"+Inf"`:
		*f = Float(math.Inf(1))
	case `"-Inf"`:
		*f = Float(math.Inf(-1))
	case `"NaN"`:
		*f = Float(math.NaN())
	default:
		return json.Unmarshal(text, (*float64)(f))
	}
	return nil
}
