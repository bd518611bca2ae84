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
	// Settings stands in for the configuration that a copied array came with.
	Settings map[string]settings `json:"settings,omitempty"`
	// Axes names the dimensions of tensors that can lie more than one way round.
	Axes map[string]string `json:"axes,omitempty"`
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
func (f *File) takeRecords(h *header) error {
	text, ok := h.metadata[recordKey]
	if !ok {
		return nil
	}
	h.record = text
	delete(h.metadata, recordKey)
	table, err := parseRecords([]byte(text))
	if err != nil {
		return fmt.Errorf("metadata under the key %q: %w", recordKey, err)
	}
	maps.Copy(f.records, table.Tensors)
	h.axes = table.Axes
	for name, s := range table.Settings {
		blocks := s.Blocks
		s.Blocks = nil
		for _, b := range blocks {
			s.addBlock(b.Rows, b.Cols)
		}
		f.carried[name] = s
	}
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

// codesName returns the name of the array that holds a recorded tensor's codes.
func (r record) codesName(tensor string) string {
	if f, err := r.Convention.formFor(r.Format, r.Block, r.Divides); err == nil && r.Format != 0 {
		return f.codes.of(tensor)
	}
	return tensor
}

// fromRecord returns the tensor that r describes, whose codes a is.
func (j *joiner) fromRecord(a *array, name string, r record) Tensor {
	t := plainTensor(a)
	entry, err := r.entry(name)
	if err == nil {
		if want := entry.codesPart(); want.dtype.name != a.dtype || !slices.Equal(want.shape, a.shape) || r.Convention == GGML {
			err = fmt.Errorf("it calls for %s %v", want.dtype.name, want.shape)
		}
	}
	switch {
	case err != nil:
		t.misfit, t.err = true, broken(t, "lowp's metadata does not fit %s %v: %v", a.dtype, a.shape, err)
		return t
	case entry.scaled():
		c := j.newClaim(r.Convention, entry.form(), a, name)
		c.formats, c.blocks, c.shape, c.e8m0Tiles = []mx.Format{r.Format}, only(entry.block()), append([]int{}, r.Shape...), true
		if !isTwoLevel(r.Format) {
			c.globalArray = nil
		}
		t = c.fit(c.bare(), r.Format)
	}
	t.typ, t.shape, t.recorded = r.Type, r.Shape, true
	return t
}

// record returns what the metadata must say of the entry, if anything.
func (e Entry) record() (record, bool) {
	r := record{Type: e.codeType(), Shape: append([]int{}, e.Shape...)}
	if !e.scaled() {
		return r, e.codesPart().dtype.typ != r.Type
	}
	r.Format, r.Block, r.Convention, r.Divides = e.Format, e.block(), e.Convention, e.GlobalDivides
	return r, true
}

func (r record) entry(name string) (Entry, error) {
	e := Entry{Name: name, Shape: r.Shape, Format: r.Format, Block: r.Block, Convention: r.Convention, GlobalDivides: r.Divides}
	if !e.scaled() {
		e.Type = r.Type
	}
	if err := e.Check(); err != nil {
		return e, err
	}
	if e.codeType() != r.Type {
		return e, fmt.Errorf("%w: the codes would be %v, not %v", lowp.ErrType, e.codeType(), r.Type)
	}
	return e, nil
}
