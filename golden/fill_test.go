package golden

import (
	"errors"
	"math"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

func drawValues(t *testing.T, fill string, element lowp.Type, block mx.Block, rows, cols int) []float64 {
	t.Helper()
	f, err := ParseFill(fill)
	if err != nil {
		t.Fatal(err)
	}
	values, d := make([]float64, rows*cols), newDrawer(f, 1, "a", element, block)
	if f.kind == fillSpread {
		d.powers = make([]float64, (cols-1)/block.Cols+1)
	}
	for row := range rows {
		d.piece(values[row*cols:][:cols], row, 0)
	}
	return values
}

func TestFillDistributions(t *testing.T) {
	for _, c := range []struct {
		fill                      string
		low, high, mean, variance float64
		distinct                  int // 0 for too many to count
	}{
		{"uniform:-0.5:0.5", -0.5, 0.5, 0, 1.0 / 12, 0},
		{"Normal: 3 : 2", -9, 15, 3, 4, 0},
		{"integer:-1:3", -1, 3, 1, 2, 5},
		{"spread:0:1", -2, 2, 0, 2.5 / 3, 0},
		{"constant:-7", -7, -7, -7, 0, 1},
		{"identity", 0, 1, 1.0 / 200, 199.0 / 200 / 200, 2},
		{"codes", -6, 6, 0, 68.5 / 8, 16},
	} {
		values := drawValues(t, c.fill, lowp.E2M1, mx.Block{Rows: 1, Cols: 1}, 200, 200)
		var mean, variance float64
		seen := map[uint64]bool{}
		for _, x := range values {
			if !(x >= c.low && x <= c.high) {
				t.Fatalf("%s drew %v", c.fill, x)
			}
			seen[math.Float64bits(x)] = true
			mean += x / float64(len(values))
			variance += (x - c.mean) * (x - c.mean) / float64(len(values))
		}
		if math.Abs(mean-c.mean) > 0.02*math.Sqrt(c.variance)+1e-9 || math.Abs(variance-c.variance) > 0.03*c.variance ||
			c.distinct != 0 && len(seen) != c.distinct {
			t.Errorf("%s: mean %v, variance %v, %d values", c.fill, mean, variance, len(seen))
		}
	}
}

func TestCodesAreFinite(t *testing.T) {
	for _, x := range drawValues(t, "codes", lowp.E5M2, mx.Block{}, 10, 200) {
		if !(math.Abs(x) <= 57344) {
			t.Fatalf("drew %v", x)
		}
	}
}

func TestFillText(t *testing.T) {
	for text, want := range map[string]string{"UNIFORM": "uniform:-1:1", "auto": "auto", "constant:1e-3": "constant:0.001", "codes": "codes"} {
		var f Fill
		if err := f.UnmarshalText([]byte(text)); err != nil || f.String() != want {
			t.Errorf("%q is %v, want %s: %v", text, f, want, err)
		}
	}
	for _, text := range []string{"", "gauss", "uniform:1", "uniform:2:1", "uniform:0:inf", "uniform:0,5:1", "constant:nan", "normal:0:-1", "integer:0:1.5", "spread:0:128", "codes:1"} {
		if _, err := ParseFill(text); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
