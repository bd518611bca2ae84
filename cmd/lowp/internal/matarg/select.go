package matarg

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/tensorio"
)

// A selection is the tensor that an argument picks.
type selection struct {
	tensorio.Tensor
	stored  tensorio.Tensor // before any index or range
	uncut   tensorio.Tensor // before the first range
	ranged  bool
	skipped int // the rows of uncut before the selection, or a vector's elements
}

// Selected returns the tensor that the argument picks, or the file's only one.
func (s *Source) Selected() (tensorio.Tensor, error) {
	picked, err := s.indexed(s.selector)
	return picked.Tensor, err
}

var indexSuffix = regexp.MustCompile(`\[[-\d:,. ]*\]$`)

// indexed resolves a trailing [1], [1,2], [1][2] or [1,0:16], unless it is part of a name.
func (s *Source) indexed(selector string) (selection, error) {
	suffix := indexSuffix.FindString(selector)
	if _, err := s.Tensor(selector); err == nil || suffix == "" {
		t, err := s.typed(selector)
		return selection{Tensor: t, stored: t, uncut: t}, err
	}
	picked, err := s.indexed(strings.TrimSuffix(selector, suffix))
	if err != nil {
		return picked, err
	}
	fields := strings.Split(strings.ReplaceAll(suffix[1:len(suffix)-1], " ", ""), ",")
	var indices []int
	for _, field := range fields {
		i, err := strconv.Atoi(field)
		if err != nil {
			break
		}
		indices = append(indices, i)
	}
	if len(indices) > 0 {
		if picked, err = picked.index(indices); err != nil {
			return picked, err
		}
	}
	if rest := fields[len(indices):]; len(rest) > 0 {
		bounds := rowRange.FindStringSubmatch(rest[0])
		if bounds == nil || len(rest) > len(picked.Shape()) || slices.ContainsFunc(rest[1:], func(field string) bool { return field != ":" }) {
			return picked, fmt.Errorf("%v: %w: %s is not an index or a range of rows of shape %v, as [3], [0:16] and [3,0:16] can be; there are no steps or ranges of columns",
				picked.Tensor, lowp.ErrShape, suffix, picked.Shape())
		}
		return picked.slice(bounds[1], bounds[2])
	}
	return picked, nil
}

var rowRange = regexp.MustCompile(`^(-?\d+)?:(-?\d+)?$`)

// rowsPerStep returns the rows in one step of the first dimension. A vector's elements count as rows.
func rowsPerStep(shape []int) int {
	rows := 1
	for i := 1; i < len(shape)-1; i++ {
		rows *= shape[i]
	}
	return rows
}

func (p selection) index(indices []int) (selection, error) {
	t, err := p.Index(indices...)
	if err != nil {
		return p, err
	}
	if p.ranged {
		for dim, i := range indices {
			p.skipped += i * rowsPerStep(p.Shape()[dim:])
		}
	} else {
		p.uncut = t
	}
	p.Tensor = t
	return p, nil
}

// slice is numpy's t[from:to], but refuses a bound that is out of range.
func (p selection) slice(from, to string) (selection, error) {
	shape := p.Shape()
	bounds := [2]int{0, shape[0]}
	for i, text := range []string{from, to} {
		if text != "" {
			bounds[i], _ = strconv.Atoi(text) // an overflow gives the extreme, which is out of range
		}
		if bounds[i] < 0 {
			bounds[i] += shape[0]
		}
	}
	if bounds[0] < 0 || bounds[0] > bounds[1] || bounds[1] > shape[0] {
		return p, fmt.Errorf("%v: %w: the range [%s:%s] is backwards or outside shape %v", p.Tensor, lowp.ErrShape, from, to, shape)
	}
	t, err := p.Slice(bounds[0], bounds[1])
	p.Tensor, p.ranged, p.skipped = t, true, p.skipped+bounds[0]*rowsPerStep(shape)
	return p, err
}

// typed resolves TENSOR, TENSOR:TYPE or TYPE.
func (s *Source) typed(selector string) (tensorio.Tensor, error) {
	t, err := s.Tensor(selector)
	if !errors.Is(err, fs.ErrNotExist) {
		return t, err
	}
	colon := strings.LastIndex(selector, ":")
	typ, typeErr := ParseType(selector[colon+1:])
	switch {
	case strings.Contains(selector, "]:") && typeErr == nil && (s.unnamed() || !s.has(selector[:colon])):
		return t, fmt.Errorf("%s: %w: the type comes before an index or a range, as in FILE.npy:bf16[0:16]", s.Path, lowp.ErrOption)
	case s.unnamed() && strings.Contains(selector, "["):
		return t, fmt.Errorf("%s: %w: %q does not end in an index or a range, such as [3] or [0:16]", s.Path, lowp.ErrOption, selector)
	case s.unnamed() && colon >= 0:
		return t, fmt.Errorf("%s: %w: only a type may follow a .npy file, not %q", s.Path, lowp.ErrOption, selector)
	case s.unnamed() && typeErr != nil:
		return t, fmt.Errorf("%s: %w", s.Path, typeErr)
	case typeErr != nil || colon < 0 && len(s.Tensors()) != 1:
		return t, err
	}
	if t, err = s.Tensor(selector[:max(colon, 0)]); err != nil {
		return t, err
	}
	return t.As(typ)
}

func (s *Source) has(name string) bool {
	_, err := s.Tensor(name)
	return err == nil
}
