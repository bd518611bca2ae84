package tensorio

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/files/outfile"
)

// start checks the contents, creates the files and writes their headers.
func (w *Writer) start(c Contents) error {
	outputs, err := w.declare(c)
	if err != nil {
		return fmt.Errorf("%s: %w", w.path, err)
	}
	if err := w.addFile(w.path, outputs, c); err != nil || c.ScalesPath == "" {
		return err
	}
	only := outputs[0]
	scales := &output{Entry: Entry{Name: only.Name + "_scale", Type: only.Format.Scale(), Shape: scaleShape(only.Shape, only.block())}}
	if only.block() == wholeTensor {
		scales.Shape = []int{1, 1}
	}
	sizes := maps.Clone(w.sizes)
	err = w.addFile(c.ScalesPath, []*output{scales}, Contents{})
	w.sizes, only.scales = sizes, append(only.scales, scales.codes...)
	return err
}

func (w *Writer) declare(c Contents) ([]*output, error) {
	var outputs []*output
	for _, e := range c.Entries {
		e.Shape = slices.Clone(e.Shape)
		outputs = append(outputs, &output{Entry: e})
	}
	kind := container.Of(w.path)
	holdsMany := kind == container.Safetensors || kind == container.GGUF
	if kind == container.GGUF && c.Source.Container() != kind.String() {
		return nil, fmt.Errorf("%w: lowp writes raw, .npy and .safetensors files, and GGUF only from a GGUF model, whose keys it keeps", lowp.ErrUnsupported)
	}
	for _, t := range c.Copies {
		outputs = append(outputs, &output{Entry: t.entry(), source: t})
		o := outputs[len(outputs)-1]
		if t.codes != nil && t.codes.header.kind == kind && holdsMany && !t.narrowed && !t.misfit {
			o.verbatim = []region{}
		} else if err := t.Err(); err != nil {
			return nil, fmt.Errorf("cannot copy %w", err)
		} else if kind == container.GGUF && o.scaled() {
			o.Convention = GGML
		}
	}
	for _, o := range outputs {
		if o.verbatim == nil {
			if err := o.Check(); err != nil {
				return nil, fmt.Errorf("entry %q: %w", o.Name, err)
			}
			if o.scaled() && (o.Convention == GGML) != (kind == container.GGUF) {
				return nil, fmt.Errorf("entry %q: %w: the convention %v is that of .gguf files, and they have no other", o.Name, lowp.ErrUnsupported, GGML)
			}
		}
		if w.tensors[o.Name] != nil {
			return nil, fmt.Errorf("%w: two tensors would be named %q", lowp.ErrOption, o.Name)
		}
		w.tensors[o.Name] = o
	}
	oneScaled := len(outputs) == 1 && outputs[0].scaled()
	switch {
	case !holdsMany && len(outputs) != 1:
		return nil, fmt.Errorf("%w: only safetensors can hold %d tensors", lowp.ErrOption, len(outputs))
	case !holdsMany && oneScaled && c.ScalesPath == "":
		return nil, fmt.Errorf("%w: only safetensors can hold codes and scales together; name a file for the scales", lowp.ErrOption)
	case c.ScalesPath != "" && (!oneScaled || outputs[0].verbatim != nil || kind == container.GGUF):
		return nil, fmt.Errorf("%w: a file of scales needs exactly one scaled entry", lowp.ErrOption)
	case c.ScalesPath != "" && outfile.Same(w.path, c.ScalesPath):
		return nil, fmt.Errorf("%w: the codes and the scales would go to the same file", lowp.ErrOption)
	}
	return outputs, nil
}

// addFile creates one file and points the outputs' regions into it.
func (w *Writer) addFile(path string, outputs []*output, c Contents) error {
	kind := container.Of(path)
	if kind == container.NPZ || kind == container.Index || kind == container.GGUF && c.Source == nil {
		return fmt.Errorf("%s: %w: lowp writes raw, .npy and .safetensors files only", path, lowp.ErrUnsupported)
	}
	file, err := outfile.Create(path)
	if err != nil {
		return err
	}
	w.files = append(w.files, file)
	var header []byte
	var parts []*part
	switch kind {
	case container.Safetensors:
		header, parts, err = placeSafetensors(file, outputs, c)
	case container.GGUF:
		header, parts, err = placeInGGUF(file, outputs, c)
	default:
		o := outputs[0]
		t := o.codeType()
		if kind == container.NPY {
			t = t.Unpacked()
			header = formatNPYHeader(t, o.Shape)
		}
		p := newPart(o.Name, t, o.Shape, false)
		p.offset, parts, o.codes = int64(len(header)), []*part{p}, []region{{p, file, t}}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, p := range parts {
		w.sizes[p.name] = p.size
	}
	_, err = file.WriteAt(header, 0)
	return err
}

func placeSafetensors(file *outfile.File, outputs []*output, c Contents) ([]byte, []*part, error) {
	parts, table := placeParts(file, outputs)
	metadata, err := c.safetensorsMetadata(outputs)
	if err != nil {
		return nil, nil, err
	}
	header, err := formatSafetensorsHeader(parts, table, metadata)
	return header, parts, err
}

// safetensorsMetadata returns the source's keys, the given ones, and those that the copies' conventions need.
func (c Contents) safetensorsMetadata(outputs []*output) (map[string]string, error) {
	metadata, copies := map[string]string{}, map[Convention][]Tensor{}
	if c.Source.Container() == container.Safetensors.String() {
		maps.Copy(metadata, c.Source.metadata)
		maps.DeleteFunc(metadata, conventionOwns)
	}
	maps.Copy(metadata, c.Metadata)
	var plain []string
	for _, o := range outputs {
		if o.verbatim != nil && o.source.origin != nil {
			copies[o.source.Convention()] = append(copies[o.source.Convention()], o.source)
		} else if !o.scaled() {
			plain = append(plain, o.Name)
		}
	}
	for id, row := range conventions {
		if tensors := copies[Convention(id)]; row.metadata.describe != nil && len(tensors) > 0 {
			if err := row.metadata.describe(metadata, tensors, plain); err != nil {
				return nil, err
			}
		}
	}
	return metadata, nil
}

// placeParts gives each output its regions of a safetensors file.
func placeParts(file *outfile.File, outputs []*output) (parts []*part, table recordTable) {
	table = recordTable{recordVersion, map[string]record{}, map[string]settings{}}
	add := func(p *part, t lowp.Type) []region {
		parts = append(parts, p)
		return []region{{p, file, t}}
	}
	for _, o := range outputs {
		if o.verbatim == nil || o.source.recorded {
			if r, needed := o.record(); needed {
				table.Tensors[o.Name] = r
			}
		}
		if o.verbatim != nil {
			if s := o.source.carried; s != nil {
				table.Settings[o.source.codes.name] = *s
			}
			for _, a := range o.source.arrays() {
				d, _ := dtypeNamed(a.dtype)
				o.verbatim = append(o.verbatim, add(&part{name: a.name, dtype: d, shape: a.shape, size: a.size}, 0)...)
			}
			continue
		}
		if o.codes = add(o.codesPart(), o.codeType()); o.scaled() {
			o.scales = add(o.scalesPart(), o.Format.Scale())
		}
		if o.hasGlobal() {
			o.global = add(o.globalPart(), lowp.F32)
		}
	}
	return parts, table
}

// formatSafetensorsHeader sets each part's offset and returns all that precedes
// the data. The widest types come first, which keeps every array aligned.
func formatSafetensorsHeader(parts []*part, table recordTable, metadata map[string]string) ([]byte, error) {
	type member struct {
		Dtype   string   `json:"dtype"`
		Shape   []int    `json:"shape"`
		Offsets [2]int64 `json:"data_offsets"`
	}
	slices.SortFunc(parts, func(a, b *part) int {
		return cmp.Or(cmp.Compare(b.dtype.bits, a.dtype.bits), strings.Compare(a.name, b.name))
	})
	members := map[string]any{}
	var end int64
	for _, p := range parts {
		if members[p.name] != nil {
			return nil, fmt.Errorf("%w: two arrays would be named %q", lowp.ErrOption, p.name)
		}
		members[p.name] = member{p.dtype.name, p.shape, [2]int64{end, end + p.size}}
		p.offset, end = end, end+p.size
	}
	if _, taken := metadata[recordKey]; taken {
		return nil, fmt.Errorf("%w: the metadata key %q is reserved", lowp.ErrOption, recordKey)
	}
	recorded := len(table.Tensors)+len(table.Settings) > 0
	if len(metadata) > 0 || recorded {
		all := map[string]string{"format": "pt"} // transformers refuses metadata that names no framework
		maps.Copy(all, metadata)
		if members[metadataKey] = all; recorded {
			text, err := json.Marshal(table)
			if err != nil {
				return nil, err
			}
			all[recordKey] = string(text)
		}
	}
	text, err := json.Marshal(members)
	if err != nil {
		return nil, err
	}
	text = append(text, strings.Repeat(" ", -len(text)&7)...)
	if len(text) > maxHeader || len(members) > maxTensors {
		return nil, fmt.Errorf("%w: a header of %d entries in %d bytes passes the limits of %d and %d", lowp.ErrUnsupported, len(members), len(text), maxTensors, maxHeader)
	}
	for _, p := range parts {
		p.offset += int64(8 + len(text))
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), nil
}
