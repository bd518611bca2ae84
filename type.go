package lowp

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/format"
)

// Type names the type of a matrix's elements. The zero Type is no type.
type Type uint8

// The named element types; [DefineFloat] makes others. A code that is narrower
// than its one or two bytes lies in their low bits. The other bits are ignored on
// reading and written as zero.
const (
	F64      = Type(format.F64)      // float64
	F32      = Type(format.F32)      // float32
	F16      = Type(format.F16)      // IEEE half, float16.Float16
	BF16     = Type(format.BF16)     // bf16.BF16
	E4M3     = Type(format.E4M3)     // fp8.E4M3, OCP's E4M3FN
	E5M2     = Type(format.E5M2)     // fp8.E5M2
	E4M3FNUZ = Type(format.E4M3FNUZ) // fp8.E4M3FNUZ
	E5M2FNUZ = Type(format.E5M2FNUZ) // fp8.E5M2FNUZ
	HiF8     = Type(format.HiF8)     // fp8.HiF8, Ascend's HiFloat8
	E2M3     = Type(format.E2M3)     // fp6.E2M3
	E3M2     = Type(format.E3M2)     // fp6.E3M2
	E2M1     = Type(format.E2M1)     // fp4.E2M1, one to a byte
	E1M2     = Type(format.E1M2)     // fp4.E1M2, one to a byte
	E2M1x2   = Type(format.E2M1x2)   // fp4.E2M1x2, two to a byte, the first in the low nibble
	E1M2x2   = Type(format.E1M2x2)   // fp4.E1M2x2, likewise
	E8M0     = Type(format.E8M0)     // fp8.E8M0, the MX scale
	I8       = Type(format.I8)       // int8
	U8       = Type(format.U8)       // uint8
	I16      = Type(format.I16)      // int16
	U16      = Type(format.U16)      // uint16
	I32      = Type(format.I32)      // int32
	U32      = Type(format.U32)      // uint32
	I64      = Type(format.I64)      // int64
	U64      = Type(format.U64)      // uint64
)

// These types have no Go value type. [MatrixOfBytes] and [NewMatrix] make matrices of them.
const (
	E3M4        = Type(format.E3M4)        // ml_dtypes' float8_e3m4
	E4M3B11FNUZ = Type(format.E4M3B11FNUZ) // ml_dtypes' float8_e4m3b11fnuz
	E4M3IEEE    = Type(format.E4M3IEEE)    // ml_dtypes' float8_e4m3, which has infinities
	I4          = Type(format.I4)          // -8 to 7, one to a byte
	U4          = Type(format.U4)          // 0 to 15, one to a byte
	I4x2        = Type(format.I4x2)        // two to a byte, the first in the low nibble
	U4x2        = Type(format.U4x2)        // likewise
)

// Types returns every named element type, and none that was defined at run time.
func Types() []Type {
	var all []Type
	for t := F64; t < Type(format.FirstDefined); t++ {
		all = append(all, t)
	}
	return all
}

// ParseType returns the type with the given name, in any letter case. Besides
// the names that [Type.String] gives, it knows those of PyTorch
// (float8_e4m3fn), safetensors (F8_E4M3) and CANN (ACL_FLOAT8_E4M3FN, fp8_e4m3).
//
// It also takes the name of an IEEE P3109 format, as in binary8p4se, and the text
// of a definition for [DefineFloat], such as e6m9_ieee or e5m3b12_inf_nan1_uz:
//
//	[u]eEmM     unsigned; the widths of the exponent and the fraction
//	[bBIAS]     2^(E-1) - 1 if left out, but 2^(E-1) before fnuz
//	SPECIALS    _ieee, _finite, fn (one NaN), fnuz (NaN for -0), or [_inf][_nanN]
//	[_uz]       the code of -0 is a NaN; or _nozero, as in E8M0
//	[x2]        packed, for a type of 4 bits
//
// At 6 bits or fewer, where others mean no NaN by fn, write _nan1 or _finite.
func ParseType(name string) (Type, error) {
	key := strings.ToLower(strings.TrimSpace(name))
	for _, prefix := range []string{"torch.", "acl_", "dt_"} {
		key = strings.TrimPrefix(key, prefix)
	}
	id, err := format.Parse(key)
	switch {
	case errors.Is(err, format.ErrUnknown):
		var names []string
		for _, t := range Types() {
			names = append(names, t.String())
		}
		return 0, fmt.Errorf("%w: %q is none of %s, nor a definition such as e6m9_ieee, e3m0_finite, e4m3b9fn or binary8p4se",
			ErrType, name, strings.Join(names, ", "))
	case err != nil:
		return 0, fmt.Errorf("%w: %q: %w", ErrType, name, err)
	}
	return Type(id), nil
}

// Valid reports whether t is a named or a defined type.
func (t Type) Valid() bool { return format.Of(t).Coding != 0 }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t.Valid() && !format.Of(t).Integer() }

// IsPacked reports whether two elements share a byte.
func (t Type) IsPacked() bool { return format.Of(t).Packed }

// Bits returns the width of a code: 6 for FP6, and 4 for FP4, packed or not.
func (t Type) Bits() int { return format.Of(t).Bits }

// StorageBits returns the room that an element takes in memory: 4 if it is
// packed, and otherwise [Type.Bits] rounded up to whole bytes.
func (t Type) StorageBits() int { return format.Of(t).StorageBits() }

// RowBytes returns the number of bytes that hold n consecutive elements.
func (t Type) RowBytes(n int) int {
	if t.IsPacked() {
		return n/2 + n%2
	}
	return n * format.Of(t).Size()
}

// Packed returns the two-to-a-byte form of a 4-bit type, and any other type as it is.
func (t Type) Packed() Type {
	if f := format.Of(t); f.Twin != 0 && !f.Packed {
		return Type(f.Twin)
	}
	return t
}

// Unpacked returns the one-to-a-byte form of a 4-bit type, and any other type as it is.
func (t Type) Unpacked() Type {
	if f := format.Of(t); f.Packed {
		return Type(f.Twin)
	}
	return t
}

// String returns the type's short name, such as "e4m3", or the text of its definition.
func (t Type) String() string {
	if !t.Valid() {
		return fmt.Sprintf("Type(%d)", uint8(t))
	}
	return format.Of(t).Name
}

// MarshalText returns the name that String gives.
func (t Type) MarshalText() ([]byte, error) {
	if !t.Valid() {
		return nil, fmt.Errorf("%w: %v", ErrType, t)
	}
	return []byte(t.String()), nil
}

// UnmarshalText accepts the names that [ParseType] does.
func (t *Type) UnmarshalText(text []byte) error { return enum.Unmarshal(t, text, ParseType) }
