// Package describe gives the short names of types and formats that reports print.
package describe

import (
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// Tensor returns a tensor's format and any unusual block, or its type.
func Tensor(t tensorio.Tensor) string {
	if t.Format() != 0 {
		return Format(t.Format(), t.Block())
	}
	if t.Encoding() != "" {
		return t.Encoding()
	}
	if t.Type() == 0 {
		return t.StoredAs()
	}
	return t.Type().Unpacked().String()
}

// Operand is [Tensor] for a matrix in memory.
func Operand(m lowp.Operand) string {
	q, scaled := m.(mx.Matrix)
	switch {
	case !scaled:
		return m.(lowp.Matrix).Type().Unpacked().String()
	case q.Format() == 0:
		return fmt.Sprint(q.Codes().Type().Unpacked(), "*", q.Scales().Type(), "/", q.Block())
	}
	return Format(q.Format(), q.Block())
}

// Format returns a format's name, with the block if the name does not imply it.
func Format(format mx.Format, block mx.Block) string {
	if block == format.Block() && format.Scale() != lowp.F32 {
		return format.String()
	}
	return fmt.Sprint(format, "/", block)
}
