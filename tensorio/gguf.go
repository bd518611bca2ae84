package tensorio

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/host"
)

// The types of GGUF's values that need more than skipping.
const (
	ggufUint16 = 2
	ggufUint32 = 4
	ggufInt32  = 5
	ggufString = 8
	ggufArray  = 9
)

const alignmentKey = "general.alignment"

// ggufKeys is what a GGUF header has beside its strings and its tensors.
type ggufKeys struct {
	spans   []keySpan        // every key, in order
	numbers map[string]int64 // the values of the small integer types that lowp needs
	align   int64
}

// A keySpan is the bytes of a header that hold one key with its type and value.
type keySpan struct {
	name       string
	start, end int64
}

// ggufValueBytes is the size of each type of value; for a string, its least.
var ggufValueBytes = [...]int64{1, 1, 2, 2, 4, 4, 4, 1, ggufString: 8, 10: 8, 8, 8}

// A ggufReader reads a header's fields in order. After an error they are zero.
type ggufReader struct {
	r         *bufio.Reader
	pos, size int64
	err       error
}

// parseGGUF reads the header of a GGUF file. Its metadata is the keys whose
// values are strings.
func parseGGUF(r *io.SectionReader) (*header, error) {
	g := &ggufReader{r: bufio.NewReaderSize(io.NewSectionReader(r, 0, r.Size()), 1<<16), size: r.Size()}
	if magic := g.bytes(4); string(magic) != "GGUF" {
		g.fail("not a GGUF file: it starts with %q", magic)
	}
	switch version := g.uint32(); {
	case version != 0 && version&0xFFFF == 0:
		g.fail("a big-endian GGUF file: %w", lowp.ErrUnsupported)
	case version != 2 && version != 3:
		g.fail("GGUF version %d: %w", version, lowp.ErrUnsupported)
	}
	const leastTensor, leastKey = 24, 13 // bytes
	tensors, keys := g.count("tensors", leastTensor, maxTensors), g.count("keys", leastKey, maxTensors)
	h := &header{kind: container.GGUF}
	h.metadata, h.gguf = g.keys(keys)
	for i := int64(0); i < tensors && g.err == nil; i++ {
		h.arrays = append(h.arrays, g.tensor())
	}
	if g.err != nil {
		return nil, g.err
	}
	return h, placeGGUF(h.arrays, r, g.pos, h.gguf.align)
}

func (g *ggufReader) keys(n int64) (map[string]string, ggufKeys) {
	metadata, keys := map[string]string{}, ggufKeys{numbers: map[string]int64{}, align: 32}
	seen := map[string]bool{}
	for ; n > 0 && g.err == nil; n-- {
		start := g.pos
		key, typ := g.string(), g.uint32()
		if key == "" || seen[key] {
			g.fail("empty or duplicate key %.80q", key)
		}
		seen[key] = true
		switch {
		case key == alignmentKey:
			if keys.align = int64(g.uint32()); typ != ggufUint32 || bits.OnesCount64(uint64(keys.align)) != 1 {
				g.fail("%s is not a power of two of type u32", alignmentKey)
			}
		case typ == ggufUint16:
			keys.numbers[key] = int64(binary.LittleEndian.Uint16(g.bytes(2)))
		case typ == ggufUint32 || typ == ggufInt32:
			keys.numbers[key] = int64(g.uint32())
		case typ == ggufString:
			metadata[key] = g.string()
		case typ == ggufArray:
			element := g.uint32()
			g.skipValues(key, element, g.count("array elements", 1, maxGGUFHeader))
		default:
			g.skipValues(key, typ, 1)
		}
		keys.spans = append(keys.spans, keySpan{key, start, g.pos})
	}
	return metadata, keys
}

func (g *ggufReader) skipValues(key string, typ uint32, n int64) {
	switch {
	case typ == ggufArray:
		g.fail("key %.80q holds nested arrays; the limit is one level", key)
	case typ >= uint32(len(ggufValueBytes)):
		g.fail("key %.80q has the unknown type %d", key, typ)
	case typ == ggufString:
		for ; n > 0 && g.err == nil; n-- {
			g.skip(g.count("string bytes", 1, maxGGUFHeader))
		}
	default:
		g.skip(n * ggufValueBytes[typ])
	}
}

// tensor reads one tensor's description. The size of an unknown type is -1.
func (g *ggufReader) tensor() *array {
	a := &array{name: g.string(), size: -1}
	rank := g.uint32()
	if rank > maxDims {
		g.fail("tensor %.80q has %d dimensions; the limit is %d", a.name, rank, maxDims)
		return nil
	}
	dims := make([]int64, rank)
	for i := range dims {
		dims[i] = int64(g.uint64())
	}
	slices.Reverse(dims)
	a.ggmlID = g.uint32()
	a.offset = int64(g.uint64())
	count, err := a.setShape(dims)
	t := ggmlTypes[a.ggmlID]
	switch {
	case err != nil:
		g.fail("tensor %.80q: %w", a.name, err)
	case t.elements == 0:
		a.dtype = cmp.Or(t.name, fmt.Sprintf("ggml type %d", a.ggmlID))
	case a.cols()%t.elements != 0:
		g.fail("tensor %.80q has rows of %d elements, not whole %s blocks of %d", a.name, a.cols(), t.name, t.elements)
	default:
		a.dtype, a.typ, a.size = t.name, t.typ, count/int64(t.elements)*int64(t.bytes)
	}
	return a
}

// placeGGUF checks that the tensors follow one another within the file.
func placeGGUF(arrays []*array, r *io.SectionReader, headerEnd, align int64) error {
	padded := func(n int64) int64 { return (n + align - 1) &^ (align - 1) }
	start := padded(headerEnd)
	size := max(r.Size()-start, 0)
	var next int64
	for i, a := range arrays {
		if a.size < 0 { // an unknown type runs up to whatever follows
			a.size = max(size-next, 0)
			if i+1 < len(arrays) {
				a.size = min(a.size, max(arrays[i+1].offset, next)-next)
			}
		}
		switch {
		case a.offset != next:
			return malformed("tensor %q overlaps another or is out of range: its offset is %d, but the tensors before it end at %d", a.name, uint64(a.offset), next)
		case a.size > 0 && next+a.size > size:
			return malformed("truncated: tensor %q ends at offset %d, but the file has %d bytes of data", a.name, next+a.size, size)
		}
		a.attach(r, start+next)
		next += padded(a.size)
	}
	return nil
}

func (g *ggufReader) fail(format string, args ...any) {
	if g.err == nil {
		g.err = malformed(format, args...)
	}
}

// advance claims the next n bytes, if the file and the limit allow.
func (g *ggufReader) advance(n int64) bool {
	if n > g.size-g.pos {
		g.fail("truncated: the header runs past the end of the file's %d bytes", g.size)
	}
	if g.pos += n; g.pos > maxGGUFHeader {
		g.fail("the header has more than %d bytes, which is the limit", maxGGUFHeader)
	}
	return g.err == nil
}

func (g *ggufReader) skip(n int64) {
	if g.advance(n) {
		_, g.err = g.r.Discard(int(n))
	}
}

func (g *ggufReader) bytes(n int64) []byte {
	if !g.advance(n) {
		return make([]byte, min(n, 8))
	}
	p, err := host.Make[byte](int(n))
	if g.err = err; err != nil {
		return nil // only a string is so long
	}
	_, g.err = io.ReadFull(g.r, p)
	return p
}

func (g *ggufReader) uint32() uint32 { return binary.LittleEndian.Uint32(g.bytes(4)) }
func (g *ggufReader) uint64() uint64 { return binary.LittleEndian.Uint64(g.bytes(8)) }
func (g *ggufReader) string() string {
	return string(g.bytes(g.count("string bytes", 1, maxGGUFHeader)))
}

// count reads a number of things that take at least so many bytes each.
func (g *ggufReader) count(things string, least, limit int64) int64 {
	n := g.uint64()
	if n > uint64(limit) {
		g.fail("the header counts %d %s; the limit is %d", n, things, limit)
	} else if int64(n)*least > g.size-g.pos {
		g.fail("truncated: the header counts %d %s, but only %d bytes follow", n, things, g.size-g.pos)
	}
	if g.err != nil {
		return 0
	}
	return int64(n)
}
