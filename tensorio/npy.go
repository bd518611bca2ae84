package tensorio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

const npyMagic = "\x93NUMPY"

// npyTypes maps a descr without its byte order to a type. The types of
// ml_dtypes are saved as raw items (V1, V2), except that E5M2 alone is f1.
var npyTypes = map[string]lowp.Type{
	"f8": lowp.F64, "f4": lowp.F32, "f2": lowp.F16, "f1": lowp.E5M2, "b1": lowp.U8,
	"i1": lowp.I8, "i2": lowp.I16, "i4": lowp.I32, "i8": lowp.I64,
	"u1": lowp.U8, "u2": lowp.U16, "u4": lowp.U32, "u8": lowp.U64,
	"V1": 0, "V2": 0, "V4": 0, "V8": 0,
}

// npyMember matches one "key: value," of the header, a Python dict whose values
// are a string, a truth value or a tuple.
var npyMember = regexp.MustCompile(`^\s*u?['"](\w+)['"]\s*:\s*(u?'[^']*'|u?"[^"]*"|True|False|\([^()]*\)|\[.*)\s*(?:,\s*|$)`)

// parseNPY reads the header of a .npy file.
func parseNPY(r *io.SectionReader) (*header, error) {
	a, err := parseArray(r, r)
	return &header{kind: container.NPY, arrays: []*array{a}}, err
}

// parseArray reads the header of a .npy file from r. The elements will come from
// data, which has the same bytes.
func parseArray(r *io.SectionReader, data io.ReaderAt) (*array, error) {
	header, start, err := npyHeader(r)
	if err != nil {
		return nil, err
	}
	fields, err := npyFields(header)
	if errors.Is(err, lowp.ErrUnsupported) {
		return nil, err
	} else if err != nil {
		return nil, malformed("bad .npy header: %w", err)
	}
	a := &array{dtype: strings.Trim(strings.TrimPrefix(fields["descr"], "u"), `'"`)}
	kind := strings.TrimLeft(a.dtype, "<>|=")
	typ, ok := npyTypes[kind]
	if !ok {
		return nil, fmt.Errorf("descr %.40q is not a float, integer or raw type of 1 to 8 bytes: %w", a.dtype, lowp.ErrUnsupported)
	}
	a.typ, a.itemSize, a.bigEndian = typ, int(kind[1]-'0'), a.dtype[0] == '>'
	dims, err := parseDims(strings.Trim(fields["shape"], "()"))
	if err != nil {
		return nil, malformed("bad .npy header: shape: %w", err)
	}
	count, err := a.setShape(dims)
	if err != nil {
		return nil, malformed("bad .npy header: %w", err)
	}
	a.size = count * int64(a.itemSize)
	if have := r.Size() - start; have < a.size {
		return nil, malformed("truncated: %s %v takes %d bytes, but the file has %d bytes of data", a.dtype, dims, a.size, have)
	} else if have > a.size {
		return nil, malformed("%d trailing bytes follow the array %s %v; were several arrays saved to one file?", have-a.size, a.dtype, dims)
	}
	a.attach(data, start)
	if fields["fortran_order"] == "True" && len(dims) > 1 {
		a.data = inMemory(a.fromFortran)
	}
	return a, nil
}

// npyHeader returns the text of the header and the offset of the data.
func npyHeader(r *io.SectionReader) (string, int64, error) {
	prefix, err := readRange(r, 0, 12, "the header")
	if err != nil {
		return "", 0, err
	}
	if string(prefix[:6]) != npyMagic {
		return "", 0, malformed("not a .npy file: it starts with %q", prefix[:6])
	}
	start, n := int64(12), int64(binary.LittleEndian.Uint32(prefix[8:]))
	switch major, minor := prefix[6], prefix[7]; {
	case major < 1 || major > 3 || minor != 0:
		return "", 0, fmt.Errorf(".npy version %d.%d: %w", major, minor, lowp.ErrUnsupported)
	case major == 1:
		start, n = 10, n&0xFFFF
	}
	if n > maxNPYHeader {
		return "", 0, malformed("the header has %d bytes; the limit is %d", n, maxNPYHeader)
	}
	header, err := readRange(r, start, n, "the header")
	return string(header), start + n, err
}

func npyFields(header string) (map[string]string, error) {
	rest, opened := strings.CutPrefix(strings.TrimSpace(header), "{")
	rest, closed := strings.CutSuffix(rest, "}")
	if !opened || !closed {
		return nil, errors.New("it is not a Python dict")
	}
	fields := map[string]string{}
	for rest != "" {
		m := npyMember.FindStringSubmatch(rest)
		switch {
		case m == nil:
			return nil, fmt.Errorf("cannot read %.40q", rest)
		case m[1] == "descr" && m[2][0] == '[':
			return nil, fmt.Errorf("an array of records: %w", lowp.ErrUnsupported)
		case fields[m[1]] != "":
			return nil, fmt.Errorf("duplicate key %q", m[1])
		}
		fields[m[1]], rest = m[2], rest[len(m[0]):]
	}
	order := fields["fortran_order"]
	if len(fields) != 3 || fields["descr"] == "" || order != "True" && order != "False" || !strings.HasPrefix(fields["shape"], "(") {
		return nil, errors.New("it must hold just descr, fortran_order (True or False) and shape (a tuple)")
	}
	return fields, nil
}

// formatNPYHeader returns everything that precedes the data. Types that numpy
// lacks are written as unsigned codes, which Python can view as ml_dtypes.
func formatNPYHeader(t lowp.Type, shape []int) []byte {
	size := t.RowBytes(1)
	kind := fmt.Sprint("u", size)
	for _, k := range []string{fmt.Sprint("i", size), fmt.Sprint("f", max(size, 2))} {
		if npyTypes[k] == t {
			kind = k
		}
	}
	order := "<"
	if size == 1 {
		order = "|"
	}
	tuple := strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", ", ")
	if len(shape) == 1 {
		tuple += ","
	}
	dict := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, kind, tuple)
	dict += strings.Repeat(" ", -(len(npyMagic)+4+len(dict)+1)&63) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(dict))), dict...)
}
