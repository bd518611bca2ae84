package tensorio

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// recordKey is the key of safetensors' metadata under which lowp notes, as
// JSON, whatever the dtypes and shapes leave open.
const (
	recordKey     = "lowp"
	recordVersion = 1
)

type recordTable struct {
	Version int               `json:"version"`
	Tensors map[string]record `json:"tensors"`
}

// A record describes a scaled tensor, or one whose type safetensors lacks.
type record struct {
	Type       lowp.Type  `json:"type"`
	Shape      []int      `json:"shape"`
	Format     mx.Format  `json:"format,omitzero"`
	Block      mx.Block   `json:"block,omitzero"`
	Convention Convention `json:"convention,omitempty"`
	Divides    bool       `json:"global_divides,omitempty"`
}

// takeRecords moves lowp's own key out of a file's metadata.
func (f *File) takeRecords(metadata map[string]string) error {
	text, ok := metadata[recordKey]
	if !ok {
		return nil
	}
	delete(metadata, recordKey)
	table, err := parseRecords([]byte(text))
	if err != nil {
		return fmt.Errorf("metadata under the key %q: %w", recordKey, err)
	}
	maps.Copy(f.records, table.Tensors)
	return nil
}

// parseRecords looks at the version first, since it says what the rest means.
func parseRecords(text []byte) (table recordTable, err error) {
	var head struct {
		Version int `json:"version"`
	}
	switch err := json.Unmarshal(text, &head); {
	case err != nil:
		return table, malformed("%w", err)
	case head.Version > recordVersion:
		return table, fmt.Errorf("%w: it has version %d, and this lowp reads up to version %d", lowp.ErrUnsupported, head.Version, recordVersion)
	case head.Version < 1:
		return table, malformed("it has no version")
	}
	if err := json.Unmarshal(text, &table); err != nil {
		return table, malformed("%w", err)
	}
	return table, nil
}

// fromRecord returns the tensor that r describes, whose codes a is.
func (j joiner) fromRecord(a *array, name string, r record) Tensor {
	entry, err := r.entry(name)
	if err == nil {
		if want := entry.codesPart(); want.dtype.name != a.dtype || !slices.Equal(want.shape, a.shape) {
			err = fmt.Errorf("it calls for %s %v", want.dtype.name, want.shape)
		}
	}
	if err != nil {
		t := plainTensor(a)
		t.misfit, t.err = true, broken(t, fmt.Sprintf("lowp's metadata does not fit %s %v: %v", a.dtype, a.shape, err))
		return t
	}
	t := plainTensor(a)
	if entry.scaled() {
		_, scales := r.Convention.partNames(name, r.Type.IsPacked())
		t = j.start(a, name, scales, r.Convention)
	}
	t.typ, t.shape, t.recorded = r.Type, r.Shape, true
	if !entry.scaled() {
		return t
	}
	if t.scaling.divides = r.Divides; entry.Format == mx.NVFP4 {
		t = j.withGlobal(t, entry.globalPart().name)
	}
	return t.fit(entry.Format, entry.block())
}
