package tensorio

import (
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
)

// numpy pads a header to 64 bytes, so few need the second byte of their length.
// Other writers pad to a page.
func TestNPYHeaderLengthUsesEveryByte(t *testing.T) {
	want := []float32{1.5, -2, 3}
	for _, length := range []int{118, 255, 256, 4086, 1<<16 - 1} {
		dict := npyDict("<f4", "False", "(3,)")
		header := []byte(dict + strings.Repeat(" ", length-len(dict)-1) + "\n")
		for _, prefix := range [][]byte{le(uint16(1), uint16(length)), le(uint16(2), uint32(length))} {
			m, err := Load(fileOf(t, "x.npy", slices.Concat([]byte("\x93NUMPY"), prefix, header, le(want))), "")
			if err != nil || !slices.Equal(must(lowp.Elements[float32](m)), want) {
				t.Errorf("version %d with %d bytes of header: got %v, %v", prefix[0], length, m, err)
			}
		}
	}
}
