package kernel

import (
	"math"

	"github.com/lowp/lowp/internal/format"
)

// Lookup rounds float32 to any float format of at most 8 bits, in any mode whose
// result depends only on the value. It reads the code from a table. The index is
// the sign, the exponent, the fraction down to half of the format's last place,
// and whether any later bit is set.
type Lookup struct {
	codes    []byte
	words    [2]uint32 // how many low bits an index leaves out, and a mask of them
	shortcut narrowShortcut
}

// NewLookup tabulates a function from float32 bits to the codes of f. The table
// has 16 KiB for three fraction bits, and doubles with each further one.
func NewLookup(f *format.Format, code func(bits uint32) byte) *Lookup {
	// Below float32's least normal number, the last place lies further down its fraction.
	kept := max(f.Mant, 1-exponentBias-f.Least()) + 2
	shift := uint32(fractionBits - kept)
	size := 1 << (32 - shift)
	l := &Lookup{codes: make([]byte, size+3), words: [2]uint32{shift, 1<<shift - 1}} // a gather reads four bytes at a time
	for i := range size {
		l.codes[i] = code(uint32(i) << shift)
	}
	return l
}

// Narrow writes the code of each element of src.
func (l *Lookup) Narrow(dst []byte, packed bool, src []float32) {
	done := vectorLen(len(src), 32)
	if done > 0 && packed {
		lookup4Vector(dst[:done/2], src, &l.codes[0], &l.words)
	} else if done > 0 {
		l.bytesVector(dst[:done], src)
	}
	for i := done; i < len(src); i++ {
		put(dst, packed, i, l.code(math.Float32bits(src[i])))
	}
}

func (l *Lookup) code(bits uint32) byte {
	shift, low := l.words[0]&31, l.words[1]
	return l.codes[(bits|(bits&low+low))>>shift]
}
