package tensorio

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/outfile"
	"github.com/lowp/lowp/mx"
)

// A ggufPart is a tensor of a GGUF file that is being written.
type ggufPart struct {
	*part
	id uint32
}

// placeInGGUF gives each output its regions of a GGUF file, and returns the header.
func placeInGGUF(file *outfile.File, outputs []*output, c Contents) (header []byte, parts []*part, err error) {
	place := func(o *output) int { // in the source, with new names last
		if i, ok := c.Source.byName[o.Name]; ok {
			return i
		}
		return len(c.Source.tensors)
	}
	var tensors []ggufPart
	for _, o := range slices.SortedStableFunc(slices.Values(outputs), func(a, b *output) int { return cmp.Compare(place(a), place(b)) }) {
		own, err := o.ggufParts(file)
		if err != nil {
			return nil, nil, fmt.Errorf("entry %q: %w", o.Name, err)
		}
		tensors = append(tensors, own...)
	}
	source := c.Source.headers[0]
	keys, count, err := formatKeys(source, c.Metadata, typeKeys(c.Entries))
	if err != nil {
		return nil, nil, err
	}
	le := binary.LittleEndian
	header = append(le.AppendUint64(le.AppendUint64(le.AppendUint32([]byte("GGUF"), 3), uint64(len(tensors))), count), keys...)
	padded := func(n int64) int64 { return (n + source.gguf.align - 1) &^ (source.gguf.align - 1) }
	var end int64
	named := map[string]bool{}
	for _, t := range tensors {
		if named[t.name] {
			return nil, nil, fmt.Errorf("%w: two arrays would be named %q", lowp.ErrOption, t.name)
		}
		named[t.name], parts = true, append(parts, t.part)
		header = le.AppendUint32(appendString(header, t.name), uint32(len(t.shape)))
		for _, d := range slices.Backward(t.shape) {
			header = le.AppendUint64(header, uint64(d))
		}
		header = le.AppendUint64(le.AppendUint32(header, t.id), uint64(end))
		t.offset, end = end, end+padded(t.size)
	}
	if len(header) > maxGGUFHeader || len(tensors) > maxTensors {
		return nil, nil, fmt.Errorf("%w: a header of %d tensors in %d bytes passes the limits of %d and %d", lowp.ErrUnsupported, len(tensors), len(header), maxTensors, maxGGUFHeader)
	}
	start := padded(int64(len(header)))
	for _, p := range parts {
		p.offset += start
	}
	// ggml reads the padding after the last tensor too, so the file gets its full length now.
	_, err = file.WriteAt([]byte{0}, start+end-1)
	return header, parts, err
}

func (o *output) ggufParts(file *outfile.File) (parts []ggufPart, err error) {
	add := func(p *part, id uint32, t lowp.Type) []region {
		parts = append(parts, ggufPart{p, id})
		return []region{{p, file, t}}
	}
	if o.verbatim != nil {
		for _, a := range o.source.arrays() {
			o.verbatim = append(o.verbatim, add(a.asPart(), a.ggmlID, 0)...)
		}
		return parts, nil
	}
	id, ok := ggmlTypeOf(o.Type, o.Format)
	if !ok {
		return nil, fmt.Errorf("%w: GGUF has no type for %v", lowp.ErrUnsupported, o.Type)
	}
	rows, cols := flatten(o.Shape)
	kind := ggmlTypes[id]
	whole := &part{name: o.Name, shape: o.Shape, size: int64(rows) * int64(cols/kind.elements) * int64(kind.bytes)}
	if !o.scaled() {
		o.codes = add(whole, id, o.Type)
		return parts, nil
	}
	if o.blocks = add(whole, id, 0); o.hasGlobal() {
		f32, _ := ggmlTypeOf(lowp.F32, 0)
		o.global = add(o.globalPart(), f32, lowp.F32)
	}
	return parts, nil
}

// fileTypes has the value of general.file_type for a model whose weights are mostly of a type.
var fileTypes = map[string]uint32{"F32": 0, "F16": 1, "BF16": 32, "MXFP4": 38, "NVFP4": 39}

// typeKeys returns the keys that say what the entries are stored as.
func typeKeys(entries []Entry) map[string]uint32 {
	keys, bytes := map[string]uint32{}, map[string]int64{}
	var most string
	for _, e := range entries {
		id, _ := ggmlTypeOf(e.Type, e.Format)
		name := ggmlTypes[id].name
		if bytes[name] += e.Size(); bytes[name] > bytes[most] {
			most = name
		}
		if e.scaled() {
			keys["general.quantization_version"] = 2
		}
	}
	if number, ok := fileTypes[most]; ok {
		keys["general.file_type"] = number
	}
	return keys
}

func appendString(p []byte, s string) []byte {
	return append(binary.LittleEndian.AppendUint64(p, uint64(len(s))), s...)
}

// formatKeys returns the source's keys, byte for byte, with the given ones in place of theirs or after them.
func formatKeys(source *header, texts map[string]string, numbers map[string]uint32) (keys []byte, count uint64, err error) {
	le, given := binary.LittleEndian, map[string][]byte{}
	for name, text := range texts {
		given[name] = appendString(le.AppendUint32(appendString(nil, name), ggufString), text)
	}
	for name, number := range numbers {
		given[name] = le.AppendUint32(le.AppendUint32(appendString(nil, name), ggufUint32), number)
	}
	splitKeys := []string{splitIndexKey, splitCountKey, splitTensorsKey}
	for _, name := range append(splitKeys, alignmentKey, "") {
		if given[name] != nil {
			return nil, 0, fmt.Errorf("%w: the key %q cannot be set", lowp.ErrOption, name)
		}
	}
	for _, span := range source.gguf.spans {
		if slices.Contains(splitKeys, span.name) {
			continue
		}
		key := given[span.name]
		if delete(given, span.name); key == nil {
			if key, err = readRange(source.file, span.start, span.end-span.start, "a key"); err != nil {
				return nil, 0, fmt.Errorf("%s: %w", source.path, err)
			}
		}
		keys, count = append(keys, key...), count+1
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		keys, count = append(keys, given[name]...), count+1
	}
	return keys, count, nil
}

// storeBlocks writes a band of FP4 as ggml's blocks.
func (o *output) storeBlocks(ctx context.Context, row, col int, codes, scales lowp.Matrix) error {
	id, _ := ggmlTypeOf(0, o.Format)
	kind, r, width := ggmlTypes[id], o.blocks[0], o.block().Cols
	_, cols := flatten(o.Shape)
	return eachChunk(ctx, codes, func(i, j int, chunk lowp.Matrix) error {
		own := fileBytes(scales.Sub(i, j/width, chunk.Rows(), chunk.Cols()/width), o.Format.Scale())
		// ggml's scales have no NaN and no sign, and it would read such a code as some number.
		limit := map[mx.Format]byte{mx.FP4: 0xFF, mx.NVFP4: 0x7F}[o.Format]
		if slices.Max(own) >= limit {
			return fmt.Errorf("entry %q: %w: a block's scale is NaN or negative, which GGUF cannot hold", o.Name, lowp.ErrValue)
		}
		blocks := make([]byte, chunk.Rows()*chunk.Cols()/kind.elements*kind.bytes)
		kind.interleave(blocks, fileBytes(chunk, lowp.E2M1x2), own)
		_, err := r.file.WriteAt(blocks, r.offset+(int64(row+i)*int64(cols)+int64(col+j))/int64(kind.elements)*int64(kind.bytes))
		return err
	})
}
