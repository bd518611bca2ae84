package tensorio

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

const metadataKey = "__metadata__"

// A dtype is one of safetensors' element types.
type dtype struct {
	name string
	bits int
	typ  lowp.Type // zero if lowp cannot decode it
}

var dtypes = []dtype{
	{"F4", 4, lowp.E2M1x2}, {"F6_E2M3", 6, 0}, {"F6_E3M2", 6, 0},
	{"F8_E4M3", 8, lowp.E4M3}, {"F8_E5M2", 8, lowp.E5M2}, {"F8_E8M0", 8, lowp.E8M0},
	{"F8_E4M3FNUZ", 8, lowp.E4M3FNUZ}, {"F8_E5M2FNUZ", 8, lowp.E5M2FNUZ},
	{"U8", 8, lowp.U8}, {"I8", 8, lowp.I8}, {"BOOL", 8, lowp.U8},
	{"BF16", 16, lowp.BF16}, {"F16", 16, lowp.F16}, {"U16", 16, lowp.U16}, {"I16", 16, lowp.I16},
	{"F32", 32, lowp.F32}, {"U32", 32, lowp.U32}, {"I32", 32, lowp.I32},
	{"F64", 64, lowp.F64}, {"U64", 64, lowp.U64}, {"I64", 64, lowp.I64}, {"C64", 64, 0},
}

func dtypeNamed(name string) (dtype, bool) {
	i := slices.IndexFunc(dtypes, func(d dtype) bool { return d.name == name })
	if i < 0 {
		return dtype{}, false
	}
	return dtypes[i], true
}

// parseSafetensors reads the header of a safetensors file and returns its
// arrays in the order of their data.
func parseSafetensors(r *io.SectionReader) (*header, error) {
	text, err := safetensorsHeader(r)
	if err != nil {
		return nil, err
	}
	var arrays []*array
	var metadata map[string]string
	err = eachMember(text, func(name string, value json.RawMessage) error {
		if name == metadataKey {
			if metadata, err = stringMap(value); err != nil {
				return fmt.Errorf("%s: %w", metadataKey, err)
			}
			return nil
		}
		a, err := parseEntry(name, value)
		if err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		arrays = append(arrays, a)
		return nil
	})
	if err != nil {
		return nil, malformed("bad header: %w", err)
	}
	start := int64(8 + len(text))
	if err := checkTiling(arrays, r.Size()-start); err != nil {
		return nil, err
	}
	for _, a := range arrays {
		a.attach(r, start+a.offset)
		if a.typ.IsPacked() && a.cols()%2 == 1 {
			a.data = padRows(a.stored, a.cols())
		}
	}
	return &header{kind: container.Safetensors, arrays: arrays, metadata: metadata}, nil
}

func safetensorsHeader(r *io.SectionReader) ([]byte, error) {
	prefix, err := readRange(r, 0, 8, "the header's length")
	if err != nil {
		return nil, err
	}
	n := binary.LittleEndian.Uint64(prefix)
	if n > maxHeader {
		return nil, malformed("not a safetensors file: it starts with %q, which gives a header of %d bytes; the limit is %d", prefix, n, maxHeader)
	}
	header, err := readRange(r, 8, int64(n), "the header")
	if err == nil && !utf8.Valid(header) {
		err = malformed("bad header: it is not UTF-8")
	}
	return header, err
}

func parseEntry(name string, entry json.RawMessage) (*array, error) {
	fields := map[string]json.RawMessage{}
	err := eachMember(entry, func(key string, value json.RawMessage) error {
		fields[key] = value
		return nil
	})
	if err != nil {
		return nil, err
	}
	a := &array{name: name}
	if json.Unmarshal(fields["dtype"], &a.dtype) != nil {
		return nil, errors.New("dtype is missing or is not a string")
	}
	d, ok := dtypeNamed(a.dtype)
	if !ok {
		return nil, fmt.Errorf("unknown dtype %.40q", a.dtype)
	}
	dims, err := naturals(fields["shape"])
	if err != nil {
		return nil, fmt.Errorf("shape: %w", err)
	}
	count, err := a.setShape(dims)
	if err != nil {
		return nil, err
	}
	span, err := naturals(fields["data_offsets"])
	if err != nil || len(span) != 2 || span[0] > span[1] {
		return nil, fmt.Errorf("data_offsets %.60q is not a range [begin, end]", fields["data_offsets"])
	}
	bits := count * int64(d.bits)
	if bits%8 != 0 {
		return nil, fmt.Errorf("%s %v does not fill whole bytes", d.name, dims)
	}
	a.typ, a.offset, a.size = d.typ, span[0], bits/8
	if span[1]-span[0] != a.size {
		return nil, fmt.Errorf("%s %v takes %d bytes, but data_offsets %v covers %d", d.name, dims, a.size, span, span[1]-span[0])
	}
	return a, nil
}

// checkTiling sorts the arrays by offset and requires them to cover size bytes exactly.
func checkTiling(arrays []*array, size int64) error {
	slices.SortStableFunc(arrays, func(a, b *array) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.size, b.size))
	})
	var end int64
	for i, a := range arrays {
		switch {
		case a.offset < end:
			return malformed("tensors %q and %q overlap: one ends at offset %d and the other begins at %d", arrays[i-1].name, a.name, end, a.offset)
		case a.offset > size-a.size:
			return malformed("truncated, or an offset is out of range: tensor %q ends at offset %d, but the file has %d bytes of data", a.name, uint64(a.offset+a.size), size)
		case a.offset > end:
			return malformed("a gap before tensor %q: no tensor has offsets %d to %d", a.name, end, a.offset)
		}
		end += a.size
	}
	if end < size {
		return malformed("%d trailing bytes belong to no tensor", size-end)
	}
	return nil
}

// parseDims parses integers between commas, as JSON and Python write them.
func parseDims(list string) ([]int64, error) {
	dims := []int64{}
	if list = strings.TrimSuffix(strings.TrimSpace(list), ","); list == "" {
		return dims, nil
	}
	for field := range strings.SplitSeq(list, ",") {
		if len(dims) == maxDims {
			return nil, fmt.Errorf("more than %d dimensions, which is the limit", maxDims)
		}
		n, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimSpace(field), "L"), 10, 63)
		if errors.Is(err, strconv.ErrRange) {
			return nil, fmt.Errorf("%.40q overflows", field)
		}
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a non-negative integer", field)
		}
		dims = append(dims, int64(n))
	}
	return dims, nil
}
