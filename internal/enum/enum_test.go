package enum

import (
	"errors"
	"slices"
	"testing"
)

type colour uint8

var colours = New[colour]("colour", "", "red", "sea-green", "off_white")

func TestNamesGoBothWays(t *testing.T) {
	if got := colours.Values(); !slices.Equal(got, []colour{1, 2, 3}) {
		t.Errorf("values %v", got)
	}
	for name, want := range map[string]colour{"red": 1, " RED\n": 1, "Sea_Green": 2, "off-white": 3} {
		if got, err := colours.Parse(name); got != want || err != nil {
			t.Errorf("%q: got %v, %v", name, got, err)
		}
	}
	if text, err := colours.Marshal(3); string(text) != "off_white" || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestValuesWithoutANameAreRefused(t *testing.T) {
	for v, want := range map[colour]string{0: "colour(0)", 4: "colour(4)"} {
		if _, err := colours.Marshal(v); !errors.Is(err, ErrOption) || colours.String(v) != want {
			t.Errorf("got %v and %v", colours.String(v), err)
		}
	}
	v := colour(2)
	err := Unmarshal(&v, nil, colours.Parse)
	if want := `bad option: colour "" is none of red, sea-green, off_white`; v != 2 || err == nil || err.Error() != want {
		t.Errorf("got %v, %v", v, err)
	}
}
