package tensorio

import (
	"fmt"
	"maps"
	"slices"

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
		header, parts, err = placeInSafetensors(file, outputs, c)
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
