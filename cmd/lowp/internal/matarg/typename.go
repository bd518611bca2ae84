package matarg

import (
	"fmt"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// families are the names that stand for several types, of which lowp picks none.
var families = map[string]struct{ types, formats string }{
	"8": {"e4m3 or e5m2", "scaled-e4m3 or mxfp8"},
	"6": {"e2m3 or e3m2", "mxfp6-e2m3 or mxfp6-e3m2"},
	"4": {"e2m1", "mxfp4 or nvfp4"},
}

// familyOf knows fp8, f8 and float8, and likewise for the other widths.
func familyOf(name string) (types, formats string) {
	for _, prefix := range []string{"fp", "float", "f"} {
		if bits, ok := strings.CutPrefix(strings.ToLower(name), prefix); ok {
			return families[bits].types, families[bits].formats
		}
	}
	return "", ""
}

// ParseType is [lowp.ParseType] with errors that say what would work.
func ParseType(name string) (lowp.Type, error) {
	t, err := lowp.ParseType(name)
	if err == nil {
		return t, nil
	}
	if types, formats := familyOf(name); types != "" {
		return 0, fmt.Errorf("%w: %s does not say which type: write %s, or for scales use lowp quantize --to %s", lowp.ErrType, name, types, formats)
	}
	if format, formatErr := mx.ParseFormat(name); formatErr == nil {
		return 0, fmt.Errorf("%w: %s has scales, so it needs lowp quantize; its codes alone are %v, and its scales %v",
			lowp.ErrType, name, format.Element().Unpacked(), format.Scale())
	}
	return 0, err
}

// ParseFormat is [mx.ParseFormat] with errors that say what would work.
func ParseFormat(name string) (mx.Format, error) {
	format, err := mx.ParseFormat(name)
	if err == nil {
		return format, nil
	}
	if types, formats := familyOf(name); types != "" {
		return 0, fmt.Errorf("%w: %s does not say which format: write %s, or for no scales use lowp convert --to %s", lowp.ErrType, name, formats, types)
	}
	if _, typeErr := lowp.ParseType(name); typeErr == nil {
		err = fmt.Errorf("%w; with no scales it needs lowp convert", err)
	}
	return 0, err
}
