package config

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func FuzzObject(f *testing.F) {
	f.Add([]byte(`{"a": [NaN, -Infinity, "Infinity \" NaN"], "text_config": {"quantization_config": {}}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		o, err := Parse(text)
		if err != nil {
			return
		}
		written := must(o.Format())
		if json.Valid(text) && !json.Valid(written) && !bytes.Contains(text, []byte(`\u0000`)) {
			t.Fatalf("%s became %s", text, written)
		}
		if again := must(must(Parse(written)).Format()); !bytes.Equal(again, written) {
			t.Fatalf("%s became %s", written, again)
		}
		if ordered := o.InOrder([]string{"text_config", "b"}); !json.Valid(ordered) {
			t.Fatalf("%s is put in order as %s", text, ordered)
		}
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestPythonsWordsComeThrough(t *testing.T) {
	o := must(Parse([]byte("\uFEFF" + `{"a": -Infinity, "b": "NaN", "c": 1.50}`)))
	if got, want := string(must(o.Format())), "{\n  \"a\": -Infinity,\n  \"b\": \"NaN\",\n  \"c\": 1.50\n}\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestIsSet(t *testing.T) {
	o := must(Parse([]byte(`{"off1": false, "off2": [ ], "off3": {  }, "off4": 0.0, "off5": null, "on1": [0], "on2": "0", "on3": NaN}`)))
	for _, key := range append(o.Keys(), "offered by nobody") {
		if o.IsSet(key) != strings.HasPrefix(key, "on") {
			t.Errorf("IsSet(%q) is %v", key, o.IsSet(key))
		}
	}
}

func TestWholeNumbersMayHaveAPoint(t *testing.T) {
	o := must(Parse([]byte(`{"n": 96.0, "tile": [96.0, 128], "half": [0.5, 2]}`)))
	if o.Int("n") != 96 || !slices.Equal(o.Ints("tile"), []int{96, 128}) || o.Ints("half") != nil {
		t.Errorf("got %d, %v and %v", o.Int("n"), o.Ints("tile"), o.Ints("half"))
	}
}
