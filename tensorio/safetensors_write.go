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
	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/files/outfile"
)

// placeInSafetensors gives each output its regions of a safetensors file, and returns the header.
func placeInSafetensors(file *outfile.File, outputs []*output, c Contents) (header []byte, parts []*part, err error) {
	parts, table := placeParts(file, outputs)
	metadata := c.safetensorsMetadata(outputs)
	if _, taken := metadata[recordKey]; taken {
		return nil, nil, fmt.Errorf("%w: the metadata key %q is reserved", lowp.ErrOption, recordKey)
	}
	for _, o := range outputs {
		if axes := cmp.Or(c.Axes[o.Name], o.source.Axes()); axes != "" {
			table.Axes[o.Name] = axes
		}
	}
	if len(table.Tensors)+len(table.Settings)+len(table.Axes) == 0 {
		// Without lowp's key the file may pass for another program's, which matters only if it is then refused.
		if header, err = layOutSafetensors(parts, metadata); err != nil || !wouldBeRefused(header, parts) {
			return header, parts, err
		}
	}
	metadata[recordKey] = string(config.Encode(table))
	header, err = layOutSafetensors(parts, metadata)
	return header, parts, err
}

// safetensorsMetadata returns the source's keys, the given ones, and those that the copies' conventions need.
func (c Contents) safetensorsMetadata(outputs []*output) map[string]string {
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
			row.metadata.describe(metadata, tensors, plain)
		}
	}
	return metadata
}

// placeParts gives each output its regions of a safetensors file.
func placeParts(file *outfile.File, outputs []*output) (parts []*part, table recordTable) {
	table = recordTable{recordVersion, map[string]record{}, map[string]settings{}, map[string]string{}}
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
				o.verbatim = append(o.verbatim, add(a.asPart(), 0)...)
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

// layOutSafetensors sets each part's offset and returns all that precedes
// the data. The widest types come first, which keeps every array aligned.
// [File.author] knows every release's files by these bytes, so they must never change.
func layOutSafetensors(parts []*part, metadata map[string]string) ([]byte, error) {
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
	if len(metadata) > 0 {
		all := map[string]string{"format": "pt"} // transformers refuses metadata that names no framework
		maps.Copy(all, metadata)
		members[metadataKey] = all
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
