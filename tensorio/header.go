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
	"github.com/lowp/lowp/mx"
)

// start checks the contents, creates the files and writes their headers.
func (w *Writer) start(c Contents) error {
	outputs, err := w.declare(c)
	if err != nil {
		return fmt.Errorf("%s: %w", w.path, err)
	}
	if err := w.addFile(w.path, outputs, c.Metadata); err != nil || c.ScalesPath == "" {
		return err
	}
	only := outputs[0]
	scales := &output{Entry: Entry{Name: only.Name + scaleSuffix, Type: only.Format.Scale(), Shape: scaleShape(only.Shape, only.block())}}
	if only.block() == wholeTensor {
		scales.Shape = []int{1, 1}
	}
	sizes := maps.Clone(w.sizes)
	err = w.addFile(c.ScalesPath, []*output{scales}, nil)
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
	for _, t := range c.Copies {
		outputs = append(outputs, &output{Entry: t.entry(), source: t})
		if t.codes != nil && t.codes.container == container.Safetensors && kind == container.Safetensors && !t.narrowed && !t.misfit {
			outputs[len(outputs)-1].verbatim = []region{}
		} else if err := t.Err(); err != nil {
			return nil, fmt.Errorf("cannot copy %w", err)
		}
	}
	for _, o := range outputs {
		if o.verbatim == nil {
			if err := o.Check(); err != nil {
				return nil, fmt.Errorf("entry %q: %w", o.Name, err)
			}
		}
		if w.tensors[o.Name] != nil {
			return nil, fmt.Errorf("%w: two tensors would be named %q", lowp.ErrOption, o.Name)
		}
		w.tensors[o.Name] = o
	}
	oneScaled := len(outputs) == 1 && outputs[0].scaled()
	switch {
	case kind != container.Safetensors && len(outputs) != 1:
		return nil, fmt.Errorf("%w: only safetensors can hold %d tensors", lowp.ErrOption, len(outputs))
	case kind != container.Safetensors && oneScaled && c.ScalesPath == "":
		return nil, fmt.Errorf("%w: only safetensors can hold codes and scales together; name a file for the scales", lowp.ErrOption)
	case c.ScalesPath != "" && (!oneScaled || outputs[0].verbatim != nil):
		return nil, fmt.Errorf("%w: a file of scales needs exactly one scaled entry", lowp.ErrOption)
	case c.ScalesPath != "" && outfile.Same(w.path, c.ScalesPath):
		return nil, fmt.Errorf("%w: the codes and the scales would go to the same file", lowp.ErrOption)
	}
	return outputs, nil
}

// addFile creates one file and points the outputs' regions into it.
func (w *Writer) addFile(path string, outputs []*output, metadata map[string]string) error {
	kind := container.Of(path)
	if kind != container.Raw && kind != container.NPY && kind != container.Safetensors {
		return fmt.Errorf("%s: %w: lowp writes raw, .npy and .safetensors files only", path, lowp.ErrUnsupported)
	}
	file, err := outfile.Create(path)
	if err != nil {
		return err
	}
	w.files = append(w.files, file)
	var header []byte
	if kind == container.Safetensors {
		parts, records := placeParts(file, outputs)
		if header, err = formatSafetensorsHeader(parts, records, metadata); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		for _, p := range parts {
			w.sizes[p.name] = p.size
		}
	} else {
		o := outputs[0]
		t := o.codeType()
		if kind == container.NPY {
			t = t.Unpacked()
			header = formatNPYHeader(t, o.Shape)
		}
		p := newPart(o.Name, t, o.Shape, false)
		p.offset, w.sizes[p.name], o.codes = int64(len(header)), p.size, []region{{p, file, t}}
	}
	_, err = file.WriteAt(header, 0)
	return err
}

// placeParts gives each output its regions of a safetensors file.
func placeParts(file *outfile.File, outputs []*output) (parts []*part, records map[string]record) {
	records = map[string]record{}
	add := func(p *part, t lowp.Type) []region {
		parts = append(parts, p)
		return []region{{p, file, t}}
	}
	for _, o := range outputs {
		if o.verbatim == nil || o.source.recorded {
			if r, needed := o.record(); needed {
				records[o.Name] = r
			}
		}
		if o.verbatim != nil {
			for _, a := range o.source.arrays() {
				d, _ := dtypeNamed(a.dtype)
				o.verbatim = append(o.verbatim, add(&part{name: a.name, dtype: d, shape: a.shape, size: a.size}, 0)...)
			}
			continue
		}
		if o.codes = add(o.codesPart(), o.codeType()); o.scaled() {
			o.scales = add(o.scalesPart(), o.Format.Scale())
		}
		if o.Format == mx.NVFP4 {
			o.global = add(o.globalPart(), lowp.F32)
		}
	}
	return parts, records
}

// formatSafetensorsHeader sets each part's offset and returns all that precedes
// the data. The widest types come first, which keeps every array aligned.
func formatSafetensorsHeader(parts []*part, records map[string]record, metadata map[string]string) ([]byte, error) {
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
	if len(metadata)+len(records) > 0 {
		all := map[string]string{"format": "pt"} // transformers refuses metadata that names no framework
		maps.Copy(all, metadata)
		if members[metadataKey] = all; len(records) > 0 {
			text, err := json.Marshal(recordTable{recordVersion, records})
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
