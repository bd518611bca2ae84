package lowptest_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/lowptest"
)

type lastMessage struct{ text string }

func (*lastMessage) Helper()                             {}
func (m *lastMessage) Errorf(format string, args ...any) { m.text = fmt.Sprintf(format, args...) }

func TestConvertedGivesOnlyTheCluesThatHold(t *testing.T) {
	for _, c := range []struct {
		got   fp8.E4M3
		x     float64
		clues string
	}{
		{0x39, 1.06, "got would be right with Rounding rup or Rounding odd"},
		{0x7E, 1000, "got would be right with Saturate true or Rounding rtz or Rounding rdn"},
		{0x00, 0x1p-7, "got is zero where want is subnormal, as if flushed"},
		{0x00, 0x1p-6, ""},
		{0x00, math.Copysign(0, -1), "only the sign of a zero or the bits of a NaN differ"},
		{0x00, math.NaN(), "got would be right with NaN to-zero"},
	} {
		var m lastMessage
		passed := lowptest.Converted(&m, c.got, c.x, lowp.Mode{})
		if _, clues, _ := strings.Cut(m.text, "\n"); passed || m.text == "" || clues != c.clues {
			t.Errorf("%#x from %v: passed is %v, with %q; want the clues %q", c.got.Bits(), c.x, passed, m.text, c.clues)
		}
	}
	var m lastMessage
	if !lowptest.Converted(&m, fp8.E4M3(0x7E), 1000, lowp.Mode{Saturate: true}) || !lowptest.Converted(&m, int8(-2), -2.5, lowp.Mode{}) || m.text != "" {
		t.Errorf("a right result failed with %q", m.text)
	}
	if lowptest.Converted(&m, fp8.E4M3(0), 0, lowp.Mode{Rounding: 99}) || !strings.Contains(m.text, "99") {
		t.Errorf("a mode with no meaning gave %q", m.text)
	}
}
