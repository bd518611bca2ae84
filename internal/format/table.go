package format

import (
	"errors"
	"fmt"
	"sync"
)

// ID indexes the descriptors. It has the values of the public lowp.Type.
type ID uint8

// The named types. Zero is no type. Their values are public, so new ones go last.
const (
	F64 ID = iota + 1
	F32
	F16
	BF16
	E4M3
	E5M2
	E4M3FNUZ
	E5M2FNUZ
	HiF8
	E2M3
	E3M2
	E2M1
	E1M2
	E2M1x2
	E1M2x2
	E8M0
	I8
	U8
	I16
	U16
	I32
	U32
	I64
	U64
	E3M4
	E4M3B11FNUZ
	E4M3IEEE
	I4
	U4
	I4x2
	U4x2
	FirstDefined // types that are defined at run time start here
)

// Capacity is the number of IDs, zero included.
const Capacity = 256

// table is append-only: the first FirstDefined + defined rows never change.
var (
	table = derived([Capacity]Format{
		F64:         {Name: "f64", Facts: ieee754(11, 52, 1023), Aliases: "float64 fp64 double"},
		F32:         {Name: "f32", Facts: ieee754(8, 23, 127), Aliases: "float32 fp32 float"},
		F16:         {Name: "f16", Facts: ieee754(5, 10, 15), Aliases: "float16 fp16 half"},
		BF16:        {Name: "bf16", Facts: ieee754(8, 7, 127), Aliases: "bfloat16"},
		E4M3:        {Name: "e4m3", Facts: fn(4, 3, 7), Aliases: "e4m3fn float8_e4m3fn f8_e4m3 fp8_e4m3 fp8_e4m3fn"},
		E5M2:        {Name: "e5m2", Facts: ieee754(5, 2, 15), Aliases: "float8_e5m2 f8_e5m2 fp8_e5m2"},
		E4M3FNUZ:    {Name: "e4m3fnuz", Facts: fnuz(4, 3, 8), Aliases: "float8_e4m3fnuz f8_e4m3fnuz"},
		E5M2FNUZ:    {Name: "e5m2fnuz", Facts: fnuz(5, 2, 16), Aliases: "float8_e5m2fnuz f8_e5m2fnuz"},
		E3M4:        {Name: "e3m4", Facts: ieee754(3, 4, 3), Aliases: "float8_e3m4"},
		E4M3B11FNUZ: {Name: "e4m3b11fnuz", Facts: fnuz(4, 3, 11), Aliases: "float8_e4m3b11fnuz"},
		E4M3IEEE:    {Name: "float8_e4m3", Facts: ieee754(4, 3, 7)},
		HiF8:        {Name: "hif8", Facts: Facts{Coding: Tapered, Bits: 8, Mant: 3, Signed: true, HasInf: true}, Aliases: "hifloat8 h8"},
		E8M0:        {Name: "e8m0", Facts: Facts{Coding: Powers, Bits: 8, Bias: 127, HighNaNs: 1}, Aliases: "ue8m0 e8m0fnu float8_e8m0fnu float8_e8m0 f8_e8m0 fp8_e8m0"},
		E2M3:        {Name: "e2m3", Facts: finite(2, 3, 1), Aliases: "e2m3fn float6_e2m3fn float6_e2m3 f6_e2m3 fp6_e2m3"},
		E3M2:        {Name: "e3m2", Facts: finite(3, 2, 3), Aliases: "e3m2fn float6_e3m2fn float6_e3m2 f6_e3m2 fp6_e3m2"},
		E2M1:        {Name: "e2m1", Facts: finite(2, 1, 1), Twin: E2M1x2, Aliases: "e2m1fn float4_e2m1fn float4_e2m1 f4 fp4_e2m1"},
		E1M2:        {Name: "e1m2", Facts: finite(1, 2, 1), Twin: E1M2x2, Aliases: "float4_e1m2 fp4_e1m2"},
		E2M1x2:      {Aliases: "float4_e2m1fn_x2 fp4_e2m1x2 fp4x2_e2m1 float4_e2m1x2"},
		E1M2x2:      {Aliases: "fp4_e1m2x2 fp4x2_e1m2 float4_e1m2x2"},
		I4:          {Name: "i4", Facts: integer(4, true), Twin: I4x2, Aliases: "int4"},
		U4:          {Name: "u4", Facts: integer(4, false), Twin: U4x2, Aliases: "uint4"},
		I8:          {Name: "i8", Facts: integer(8, true), Aliases: "int8"},
		U8:          {Name: "u8", Facts: integer(8, false), Aliases: "uint8"},
		I16:         {Name: "i16", Facts: integer(16, true), Aliases: "int16 short"},
		U16:         {Name: "u16", Facts: integer(16, false), Aliases: "uint16"},
		I32:         {Name: "i32", Facts: integer(32, true), Aliases: "int32 int"},
		U32:         {Name: "u32", Facts: integer(32, false), Aliases: "uint32"},
		I64:         {Name: "i64", Facts: integer(64, true), Aliases: "int64 long"},
		U64:         {Name: "u64", Facts: integer(64, false), Aliases: "uint64"},
	})
	defining sync.Mutex
	defined  int
)

// finite returns the facts of a signed float in which every code is a number.
func finite(exp, mant, bias int) Facts {
	return Facts{Coding: Fields, Bits: 1 + exp + mant, Mant: mant, Bias: bias, Signed: true, HasNegZero: true}
}

// fn is finite, but for a NaN of all ones.
func fn(exp, mant, bias int) Facts {
	f := finite(exp, mant, bias)
	f.HighNaNs = 1
	return f
}

// fnuz is finite, but for a NaN in place of -0.
func fnuz(exp, mant, bias int) Facts {
	f := finite(exp, mant, bias)
	f.HasNegZero = false
	return f
}

// ieee754 is finite, but for Inf and NaNs at the greatest exponent.
func ieee754(exp, mant, bias int) Facts {
	f := finite(exp, mant, bias)
	f.HasInf, f.HighNaNs = true, 1<<mant-1
	return f
}

func integer(bits int, signed bool) Facts { return Facts{Coding: Integers, Bits: bits, Signed: signed} }

func derived(rows [Capacity]Format) [Capacity]Format {
	for id := F64; id < FirstDefined; id++ {
		complete(&rows, id)
	}
	return rows
}

// complete derives the rest of an unpacked row, and its twin's.
func complete(rows *[Capacity]Format, id ID) {
	f := &rows[id]
	if f.Packed {
		return
	}
	if f.derive(); f.Twin != 0 {
		twin := *f
		twin.Name, twin.Aliases, twin.Packed, twin.Twin = f.Name+packedSuffix, rows[f.Twin].Aliases, true, id
		rows[f.Twin] = twin
	}
}

// Of returns the descriptor of a type. An unknown type's is all zero. It needs no
// lock, since a row is written once, before anyone is given its ID.
func Of[T ~uint8](id T) *Format { return &table[id] }

// Define returns the unpacked type of a float, which it adds to the table if need be.
func Define(facts Facts) (ID, error) {
	defining.Lock()
	defer defining.Unlock()
	next := int(FirstDefined) + defined
	for id := range next {
		if f := &table[id]; f.Facts == facts && !f.Packed {
			return ID(id), nil
		}
	}
	if err := facts.check(); err != nil {
		return 0, err
	}
	f, rows := Format{Facts: facts, Name: facts.text()}, 1
	if f.Bits == 4 {
		f.Twin, rows = ID(next+1), 2
	}
	if next+rows > Capacity {
		return 0, fmt.Errorf("there is no room for %s: a process can define %d types, and a 4-bit format counts as two", f.Name, Capacity-int(FirstDefined))
	}
	table[next] = f
	complete(&table, ID(next))
	defined += rows
	return ID(next), nil
}

// check holds a definition to what the package comment promises of widths.
func (f *Facts) check() error {
	const maxBias = 1000
	switch {
	case f.Mant < 0 || f.ExponentBits() < 0 || f.Bits < 2 || f.Bits > 16:
		return fmt.Errorf("%d exponent and %d fraction bits: a definition has 2 to 16 bits, its sign included", f.ExponentBits(), f.Mant)
	case f.Coding == Powers && (f.Signed || f.Mant != 0):
		return errors.New("only an unsigned float with no fraction bits can lack zero")
	case f.Bias < -maxBias || f.Bias > maxBias:
		return fmt.Errorf("a bias of %d puts values outside the range of f32, which must hold them all", f.Bias)
	}
	trial := Format{Facts: *f}
	trial.derive()
	if ones := f.Mask() &^ trial.Sign; f.HighNaNs >= ones || trial.Max == 0 {
		return fmt.Errorf("its %d magnitudes leave no room for two finite ones beside Inf and the NaNs", ones+1)
	}
	holder := &table[F32]
	if f.Bits <= 8 {
		holder = &table[BF16]
	}
	if trial.Least() < holder.Least() || trial.Emax > holder.Emax {
		return fmt.Errorf("its exponents run from %d to %d, but those of a definition of %d bits must lie in %s's, %d to %d",
			trial.Least(), trial.Emax, f.Bits, holder.Name, holder.Least(), holder.Emax)
	}
	return nil
}
