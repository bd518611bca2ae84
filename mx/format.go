package mx

import (
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
)

// Format is a pair of an element type and a scale type, with a usual block.
type Format uint8

// The formats. The first six are OCP's, with one E8M0 scale for 32 elements.
const (
	FP8     Format = iota + 1 // MXFP8 with E4M3 elements
	FP8E5M2                   // MXFP8 with E5M2 elements
	FP6E2M3                   // MXFP6 with E2M3 elements, one to a byte
	FP6E3M2                   // MXFP6 with E3M2 elements, one to a byte
	FP4                       // MXFP4: E2M1 elements, two to a byte
	INT8                      // MXINT8: each element is an int8 divided by 64

	NVFP4      // packed E2M1, one E4M3 scale for 16, and a float32 global scale
	ScaledE4M3 // E4M3 with float32 scales, by default one for 128×128
	ScaledE5M2 // E5M2, likewise
)

type descriptor struct {
	name           string
	element, scale lowp.Type
	block          Block
}

var formats = [...]descriptor{
	FP8:        {"mxfp8", lowp.E4M3, lowp.E8M0, Block{1, 32}},
	FP8E5M2:    {"mxfp8-e5m2", lowp.E5M2, lowp.E8M0, Block{1, 32}},
	FP6E2M3:    {"mxfp6-e2m3", lowp.E2M3, lowp.E8M0, Block{1, 32}},
	FP6E3M2:    {"mxfp6-e3m2", lowp.E3M2, lowp.E8M0, Block{1, 32}},
	FP4:        {"mxfp4", lowp.E2M1x2, lowp.E8M0, Block{1, 32}},
	INT8:       {"mxint8", lowp.I8, lowp.E8M0, Block{1, 32}},
	NVFP4:      {"nvfp4", lowp.E2M1x2, lowp.E4M3, Block{1, 16}},
	ScaledE4M3: {"scaled-e4m3", lowp.E4M3, lowp.F32, Block{128, 128}},
	ScaledE5M2: {"scaled-e5m2", lowp.E5M2, lowp.F32, Block{128, 128}},
}

var formatNames = func() enum.Names[Format] {
	names := make([]string, len(formats))
	for f, d := range formats {
		names[f] = d.name
	}
	return enum.New[Format]("format", names...)
}()

// longNames spell out the element type where a format's own name does not.
var longNames = map[string]Format{"mxfp8-e4m3": FP8, "mxfp8-e4m3fn": FP8, "mxfp4-e2m1": FP4}

// Formats returns every format. A later release may have more.
func Formats() []Format { return formatNames.Values() }

// ParseFormat returns the format with the name that [Format.String] gives, in
// any letter case. It also knows mxfp8-e4m3, mxfp8-e4m3fn and mxfp4-e2m1.
func ParseFormat(name string) (Format, error) {
	if f, ok := longNames[strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")]; ok {
		return f, nil
	}
	return formatNames.Parse(name)
}

func (f Format) descriptor() descriptor {
	if int(f) >= len(formats) {
		return descriptor{}
	}
	return formats[f]
}

// Element returns the type of the codes that [Quantize] makes. Like Scale and
// Block, it returns zero for an unknown format.
func (f Format) Element() lowp.Type { return f.descriptor().element }

// Scale returns the type of the scales that [Quantize] makes.
func (f Format) Scale() lowp.Type { return f.descriptor().scale }

// Block returns the usual block.
func (f Format) Block() Block { return f.descriptor().block }

// String returns the format's name, such as "mxfp8" or "mxfp6-e2m3".
func (f Format) String() string { return formatNames.String(f) }

// MarshalText returns the name that String gives.
func (f Format) MarshalText() ([]byte, error) { return formatNames.Marshal(f) }

// UnmarshalText accepts the names that [ParseFormat] does.
func (f *Format) UnmarshalText(text []byte) error { return enum.Unmarshal(f, text, ParseFormat) }
