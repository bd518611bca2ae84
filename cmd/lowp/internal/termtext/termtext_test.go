package termtext

import "testing"

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		`C:\models\"w" 权重`: `C:\models\"w" 权重`,
		"a\x1b[2Jb":        `a\x1b[2Jb`,
		"a\r\n\tb\x00\x7f": `a\r\n\tb\x00\x7f`,
		"a\u009bb\u202e":   `a\u009bb\u202e`,
		"a\xffb\ufffd":     `a\xffb` + "\ufffd",
	} {
		if got := Escape(in); got != want {
			t.Errorf("Escape(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestEscapeJSON(t *testing.T) {
	if got := EscapeJSON("[\n\"é\u009b\u202e\"]"); got != "[\n"+`"é\u009b\u202e"]` {
		t.Errorf("got %q", got)
	}
}
