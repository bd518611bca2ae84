package gemm

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
)

// chipSetting is one key=value of a chip's text form.
type chipSetting struct {
	key   string
	value *int
}

// chipSwitch is a key with no value.
type chipSwitch struct {
	key string
	on  *bool
}

func (c *Chip) switches() []chipSwitch {
	return []chipSwitch{{"c-after", &c.CAfter}, {"interleave", &c.Interleave}}
}

const widenKey, scalesKey = "widen", "scales"

func (c *Chip) settings() []chipSetting {
	return []chipSetting{
		{"products", &c.Unit.Products},
		{"align-bits", &c.Unit.AlignBits},
		{"result-bits", &c.Unit.ResultBits},
		{"min-exponent", &c.Unit.MinExponent},
		{"promote", &c.Promote},
		{"split-k", &c.SplitK},
		{"split-align", &c.SplitAlign},
	}
}

// String returns the form that [ParseChip] reads: the chip's name, or the step of a caller's own unit, and then
// the settings that are not zero, as in "h100,promote=128" or "aligned,products=32,align-bits=13,result-bits=13".
func (c Chip) String() string {
	words := []string{c.Name}
	if c.Name == "" {
		words[0] = c.Unit.Step.String()
	}
	for _, s := range c.settings() {
		if *s.value != 0 {
			words = append(words, s.key+"="+strconv.Itoa(*s.value))
		}
	}
	if c.Widen != 0 {
		words = append(words, widenKey+"="+c.Widen.String())
	}
	if c.Scales != ScalesTogether {
		words = append(words, scalesKey+"="+c.Scales.String())
	}
	for _, s := range c.switches() {
		if *s.on {
			words = append(words, s.key)
		}
	}
	return strings.Join(words, ",")
}

// MarshalText returns what String does, for a chip that passes [Chip.Check].
func (c Chip) MarshalText() ([]byte, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	return []byte(c.String()), nil
}

// UnmarshalText accepts what [ParseChip] does.
func (c *Chip) UnmarshalText(text []byte) error { return enum.Unmarshal(c, text, ParseChip) }

// ParseChip reads what [Chip.String] writes, in any letter case. The settings are promote, split-k, split-align,
// widen, scales, c-after and interleave, and for a unit of the caller's own also products, align-bits, result-bits and min-exponent.
func ParseChip(text string) (Chip, error) {
	words := strings.Split(strings.ToLower(text), ",")
	c := Chip{Name: strings.TrimSpace(words[0])}
	if step, err := ParseStep(c.Name); err == nil {
		c = Chip{Unit: Unit{Step: step}}
	} else if c.models() == nil {
		return Chip{}, unknownChip(words[0])
	}
	seen := map[string]bool{}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		key = strings.TrimSpace(key)
		if seen[key] {
			return Chip{}, fmt.Errorf("%w: %s is set twice", lowp.ErrOption, key)
		}
		seen[key] = true
		if err := c.set(key, strings.TrimSpace(value)); err != nil {
			return Chip{}, fmt.Errorf("%w: %w", lowp.ErrOption, err)
		}
	}
	if err := c.Check(); err != nil {
		return Chip{}, err
	}
	return c, nil
}

func (c *Chip) set(key, value string) (err error) {
	switch key {
	case widenKey:
		return c.Widen.UnmarshalText([]byte(value))
	case scalesKey:
		return c.Scales.UnmarshalText([]byte(value))
	}
	for _, s := range c.switches() {
		if s.key == key && value == "" {
			*s.on = true
			return nil
		}
	}
	var known []string
	for _, s := range c.settings() {
		if s.key == key {
			if *s.value, err = strconv.Atoi(value); err != nil {
				return fmt.Errorf("%s needs a whole number, not %q", key, value)
			}
			return nil
		}
		known = append(known, s.key+"=N")
	}
	return fmt.Errorf("unknown setting %q: want %s, %s=TYPE, %s=ORDER, or c-after or interleave with no value", key, strings.Join(known, ", "), widenKey, scalesKey)
}
