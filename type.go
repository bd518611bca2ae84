package lowp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/format"
)

// Type names the type of a matrix's elements. The zero Type is no type.
type Type uint8

// The element types. FP6 and unpacked FP4 codes lie in the low bits of a byte,
// whose other bits are ignored on reading and written as zero.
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

// Types returns every element type.
func Types() []Type {
	var all []Type
	for t := F64; t.Valid(); t++ {
		all = append(all, t)
	}
	return all
}

// ParseType returns the type with the given name, in any letter case. Besides
// the names that [Type.String] gives, it knows those of PyTorch
// (float8_e4m3fn), safetensors (F8_E4M3) and CANN (ACL_FLOAT8_E4M3FN, fp8_e4m3).
func ParseType(name string) (Type, error) {
	key := strings.ToLower(strings.TrimSpace(name))
	for _, prefix := range []string{"torch.", "acl_", "dt_"} {
		key = strings.TrimPrefix(key, prefix)
	}
	var names []string
	for _, t := range Types() {
		f := format.Of(t)
		if key == f.Name || slices.Contains(strings.Fields(f.Aliases), key) {
			return t, nil
		}
		names = append(names, f.Name)
	}
	return 0, fmt.Errorf("%w: %q is none of %s", ErrType, name, strings.Join(names, ", "))
}

// Valid reports whether t is one of the element types.
func (t Type) Valid() bool { return format.Of(t).Kind != 0 }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t.Valid() && !format.Of(t).Integer() }

// IsPacked reports whether two elements share a byte.
func (t Type) IsPacked() bool { return format.Of(t).Packed }

// Bits returns the width of a code: 6 for FP6, and 4 for FP4, packed or not.
func (t Type) Bits() int { return format.Of(t).Bits }

// StorageBits returns the room that an element takes in memory: 4 for packed
// FP4, and 8 for FP6 and unpacked FP4.
func (t Type) StorageBits() int {
	if t.IsPacked() {
		return 4
	}
	return 8 * format.Of(t).Size()
}

// RowBytes returns the number of bytes that hold n consecutive elements.
func (t Type) RowBytes(n int) int {
	if t.IsPacked() {
		return n/2 + n%2
	}
	return n * format.Of(t).Size()
}

// Packed returns the packed form of an FP4 type, and any other type as it is.
func (t Type) Packed() Type {
	if t == E2M1 || t == E1M2 {
		return t + (E2M1x2 - E2M1)
	}
	return t
}

// Unpacked returns the one-to-a-byte form of an FP4 type, and any other type as it is.
func (t Type) Unpacked() Type {
	if t.IsPacked() {
		return t - (E2M1x2 - E2M1)
	}
	return t
}

// String returns the type's short name, such as "e4m3".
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
