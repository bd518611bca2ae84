package mx

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
)

// Format is a pair of an element type and a scale type, with a usual block.
// The common ones have constants, and [FormatOf] gives the rest.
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

// families has, for each type of scale, what the names of its other formats start with, and their usual block.
var families = []descriptor{
	{name: "mx-", scale: lowp.E8M0, block: Block{1, 32}},
	{name: "nv-", scale: lowp.E4M3, block: Block{1, 16}},
	{name: "scaled-", scale: lowp.F32, block: Block{128, 128}},
}

// defined has the formats that [FormatOf] has made, which follow the constants. It only grows.
var defined struct {
	sync.RWMutex
	formats []descriptor
}

// Formats returns the formats that have a constant. A later release may have more.
func Formats() []Format { return formatNames.Values() }

// FormatOf returns the format with the given types of element and scale. The
// scale is E8M0 as in MX, E4M3 under a global scale as in NVFP4, or float32. The
// element is any that [Wrap] takes with it, and is packed if it has four bits.
//
// The same types always give the same format, which is one of the constants if
// they have one. Others differ in number from run to run, so store the name. A
// process can have 255 formats.
func FormatOf(element, scale lowp.Type) (Format, error) {
	if err := checkTypes(element, scale); err != nil {
		return 0, fmt.Errorf("mx: %w", err)
	}
	d := describe(element, scale)
	if f := slices.Index(formats[:], d); f > 0 {
		return Format(f), nil
	}
	defined.Lock()
	defer defined.Unlock()
	i := slices.Index(defined.formats, d)
	switch {
	case i >= 0:
	case d.name == "":
		return 0, fmt.Errorf("mx: %w: a format's scales are e8m0, e4m3 or f32, not %v", lowp.ErrType, scale)
	case len(formats)+len(defined.formats) > math.MaxUint8:
		return 0, fmt.Errorf("mx: %w: %s would be one format more than the %d that a process can have", lowp.ErrType, d.name, math.MaxUint8)
	default:
		i, defined.formats = len(defined.formats), append(defined.formats, d)
	}
	return Format(len(formats) + i), nil
}

// describe returns the descriptor of a pair of types, or zero if no format has such scales.
func describe(element, scale lowp.Type) descriptor {
	element = element.Packed()
	for _, d := range formats[1:] {
		if d.element == element && d.scale == scale {
			return d
		}
	}
	for _, d := range families {
		if d.scale == scale {
			if d.name, d.element = d.name+element.Unpacked().String(), element; scale == lowp.F32 && !element.IsFloat() {
				d.block = Block{1, Whole}
			}
			return d
		}
	}
	return descriptor{}
}

// ParseFormat returns the format with the name that [Format.String] gives, in
// any letter case. Any format can be named by its element's type, as
// [lowp.ParseType] reads that: mx-TYPE has E8M0 scales, nv-TYPE has NVFP4's, and
// scaled-TYPE has float32's. For mx there may stand mxfp and the type's width, as in mxfp4-e1m2.
func ParseFormat(name string) (Format, error) {
	f, unknown := formatNames.Parse(name)
	if unknown == nil {
		return f, nil
	}
	lower := strings.ToLower(strings.TrimSpace(name))
	if cut := strings.IndexAny(lower, "-_"); cut >= 0 {
		prefix := lower[:cut] + "-"
		element, err := lowp.ParseType(lower[cut+1:])
		if element.IsFloat() && prefix == fmt.Sprintf("mxfp%d-", element.Bits()) {
			prefix = "mx-"
		}
		if i := slices.IndexFunc(families, func(d descriptor) bool { return d.name == prefix }); i >= 0 {
			if err == nil {
				f, err = FormatOf(element, families[i].scale)
			}
			if err != nil {
				return 0, fmt.Errorf("%w: format %q: %w", lowp.ErrOption, name, err)
			}
			return f, nil
		}
	}
	return 0, fmt.Errorf("%w, nor mx-TYPE, nv-TYPE or scaled-TYPE", unknown)
}

func (f Format) descriptor() descriptor {
	if int(f) < len(formats) {
		return formats[f]
	}
	defined.RLock()
	defer defined.RUnlock()
	if i := int(f) - len(formats); i < len(defined.formats) {
		return defined.formats[i]
	}
	return descriptor{}
}

func (f Format) check() error {
	if f.descriptor().name != "" {
		return nil
	}
	return formatNames.Check(f)
}

// Element returns the type of the codes that [Quantize] makes. Like Scale and
// Block, it returns zero for an unknown format.
func (f Format) Element() lowp.Type { return f.descriptor().element }

// Scale returns the type of the scales that [Quantize] makes.
func (f Format) Scale() lowp.Type { return f.descriptor().scale }

// Block returns the usual block.
func (f Format) Block() Block { return f.descriptor().block }

// String returns the format's name, such as "mxfp8" or "mx-e3m4".
func (f Format) String() string { return cmp.Or(f.descriptor().name, formatNames.String(f)) }

// MarshalText returns the name that String gives.
func (f Format) MarshalText() ([]byte, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	return []byte(f.String()), nil
}

// UnmarshalText accepts the names that [ParseFormat] does.
func (f *Format) UnmarshalText(text []byte) error { return enum.Unmarshal(f, text, ParseFormat) }
