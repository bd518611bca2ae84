package matarg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/tensorio"
)

// A rawArg is FILE:TYPE:SHAPE, whatever the file's size.
type rawArg struct {
	path    string
	typ     lowp.Type
	shape   []int
	indices string // what follows the shape
}

func parseRaw(path, selector string) (rawArg, error) {
	spec, _, _ := strings.Cut(selector, "[")
	typeName, dims, ok := strings.Cut(spec, ":")
	if !ok {
		return rawArg{}, fmt.Errorf("%s: %w: a raw file needs a type and a shape, as in %[1]s:f32:64x128", path, lowp.ErrOption)
	}
	t, err := lowp.ParseType(typeName)
	if _, swapped := lowp.ParseType(dims); err != nil && swapped == nil {
		return rawArg{}, fmt.Errorf("%s: %w: the type comes before the shape, as in %[1]s:%[3]s:%[4]s", path, lowp.ErrOption, dims, typeName)
	}
	if err != nil {
		_, err = ParseType(typeName)
		return rawArg{}, fmt.Errorf("%s: %w", path, err)
	}
	shape, err := ParseShape(dims)
	if err != nil {
		return rawArg{}, fmt.Errorf("%s: %w", path, err)
	}
	return rawArg{path, t.Packed(), shape, selector[len(spec):]}, nil
}

// open opens the file as a tensor of the given shape, and warns if it seems to be no raw file.
func (r rawArg) open(ctx context.Context, shape ...int) (*tensorio.File, error) {
	if isStream(r.path) {
		return r.openStream(ctx, shape)
	}
	f, err := tensorio.OpenRaw(r.path, r.typ, shape...)
	if err != nil {
		return nil, err
	}
	if file, err := os.Open(r.path); err == nil {
		size, _ := file.Seek(0, io.SeekEnd) // at worst there is no warning
		r.doubt(ctx, file, size)
		_ = file.Close() // it was only read
	}
	return f, nil
}

func (r rawArg) openStream(ctx context.Context, shape []int) (*tensorio.File, error) {
	size := float64(r.typ.RowBytes(shape[len(shape)-1]))
	for _, n := range shape[:len(shape)-1] {
		size *= float64(n)
	}
	if !(size >= 0 && size < math.MaxInt64/2) {
		return nil, fmt.Errorf("%s: %w: %v overflows", r.path, lowp.ErrShape, shape)
	}
	st, err := rawStream(ctx, r.path, int64(size))
	if err != nil {
		return nil, err
	}
	f, err := tensorio.OpenRawReader(r.path, st.content, st.size, r.typ, shape...)
	if err == nil {
		r.doubt(ctx, st.content, st.size)
	}
	return f, err
}

// doubt warns of a file that has the size of its type and shape, and yet seems to be something else.
func (r rawArg) doubt(ctx context.Context, content io.ReaderAt, size int64) {
	var seems string
	switch kind, foreign := container.Sniff(content, size); {
	case kind != container.Raw:
		seems = fmt.Sprintf("it has a header (%v), so leave out the type and shape", kind)
	case strings.HasPrefix(foreign.What, "text") && !holdsNumerals(content):
	case foreign.What != "":
		seems = fmt.Sprintf("it seems to be %s; %s", foreign.What, foreign.Advice)
	}
	if seems == "" && slices.Contains([]string{".txt", ".csv", ".tsv"}, strings.ToLower(filepath.Ext(r.path))) {
		seems = "its name is that of a text file"
	}
	if seems != "" {
		warn(ctx, fmt.Sprintf("%s was read as raw bytes, but %s", r.path, seems))
	}
}

// holdsNumerals reports whether most of the first words of a text are numbers. Positive
// codes of 8 bits can all be printable too, but seldom spell numbers.
func holdsNumerals(content io.ReaderAt) bool {
	head := make([]byte, 4096)
	n, _ := content.ReadAt(head, 0)                          // a shorter file gives an error
	text := strings.ReplaceAll(string(head[:n]), "\x00", "") // of UTF-16
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;[]"`, r) })
	numbers := 0
	for _, word := range words {
		if _, err := strconv.ParseFloat(word, 64); err == nil || strings.HasPrefix(word, "0x") {
			numbers++
		}
	}
	return 2*numbers > len(words)
}

// ParseShape parses dimensions joined by x, such as 64x128.
func ParseShape(s string) ([]int, error) {
	var shape []int
	for field := range strings.SplitSeq(strings.NewReplacer("X", "x", "×", "x").Replace(s), "x") {
		n, err := strconv.ParseUint(strings.TrimSpace(field), 10, strconv.IntSize-1)
		if errors.Is(err, strconv.ErrRange) {
			return nil, fmt.Errorf("%w: %q overflows", lowp.ErrShape, s)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %q is not a shape such as 64x128", lowp.ErrShape, s)
		}
		shape = append(shape, int(n))
	}
	return shape, nil
}
