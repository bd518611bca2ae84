package ascend

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/files/outdir"
)

const ltFormat, ltVersion = "lowp-golden-ltmatmul", 2

// LtManifest is the manifest.json that [WriteLtCases] writes.
type LtManifest struct {
	Format     string       `json:"format"`  // "lowp-golden-ltmatmul"
	Version    int          `json:"version"` // 1, or 2 with a fill or poison
	Parameters LtRunOptions `json:"parameters"`
	Cases      []LtEntry    `json:"cases"`
}

// LtEntry is what became of one case.
type LtEntry struct {
	LtCase               // with its defaults filled in
	Status Status        `json:"status"`           // what the call returns, which should be Expect
	Reason string        `json:"reason,omitempty"` // why it fails
	Files  []golden.File `json:"files"`            // in the folder with the case's name; none if it has no result
}

// ReadLtManifest returns the manifest of a folder that [WriteLtCases] wrote.
// [golden.File.Read] reads a case's files, given the folder of the case's name in
// dir. For a later version of the format, the error wraps [lowp.ErrUnsupported].
func ReadLtManifest(dir string) (LtManifest, error) {
	m, err := manifest.Read[LtManifest](dir, ltFormat, ltVersion)
	if err := cmp.Or(err, checkCaseNames(dir, m.Cases, func(e LtEntry) string { return e.Name })); err != nil {
		return LtManifest{}, err
	}
	for _, e := range m.Cases {
		if slices.Contains([]lowp.Type{e.TypeA, e.TypeB, e.TypeC, e.TypeD}, 0) {
			return LtManifest{}, manifest.Malformed(dir, fmt.Errorf("case %s lacks one of a_type, b_type, c_type and out_type", e.Name))
		}
	}
	return m, nil
}

// WriteLtCases runs each case and fills dir as [golden.Matmul.Write] does.
// It then holds manifest.json and, for each case with a result,
// a folder of the case's name with these raw little-endian files:
//
//	a.bin, b.bin                the operands' buffers
//	a_scales.bin, b_scales.bin  their scales, if they are MX
//	c.bin                       C's buffer, unless C is null
//	golden.bin                  the M × N result in D's type
//	golden_f32.bin              the same as float32, if D is BF16
//
// A status other than the expected one is no error: see the manifest's entries.
func WriteLtCases(ctx context.Context, dir string, cases []LtCase, opt LtRunOptions) (LtManifest, error) {
	if err := opt.check(); err != nil {
		return LtManifest{}, err
	}
	m := LtManifest{Format: ltFormat, Version: 1, Parameters: opt, Cases: make([]LtEntry, len(cases))}
	if m.Parameters.Workers = 0; opt.Poison || opt.Fill != (golden.Fill{}) {
		m.Version = ltVersion
	}
	names := caseNames{}
	for i, c := range cases {
		err := names.add(c.Name, fmt.Sprintf("case %d", i+1))
		if err != nil {
			return LtManifest{}, err
		}
		if m.Cases[i], err = newLtEntry(c); err != nil {
			return LtManifest{}, fmt.Errorf("case %s: %w", c.Name, err)
		}
	}
	err := writeFolder(ctx, dir, &m, len(cases), func(ctx context.Context, out *outdir.Dir, i int) error {
		return m.Cases[i].write(ctx, out, opt)
	})
	if err != nil {
		return LtManifest{}, err
	}
	return m, nil
}

// newLtEntry finds a case's status, and whatever would keep it from being written.
func newLtEntry(c LtCase) (LtEntry, error) {
	e := LtEntry{LtCase: c.withDefaults(), Files: []golden.File{}}
	if _, err := json.Marshal(e); err != nil { // a value with no name, or a factor that is not finite
		return e, fmt.Errorf("%w: the manifest cannot hold it: %w", lowp.ErrValue, err)
	}
	if err := e.check(); err != nil {
		e.Status, e.Reason = StatusOf(err), err.Error()
	} else if !e.empty() {
		return e, e.checkSize()
	}
	return e, nil
}

func (e *LtEntry) write(ctx context.Context, out *outdir.Dir, opt LtRunOptions) error {
	if e.Status != StatusSuccess || e.empty() {
		return nil
	}
	data, err := e.Run(ctx, opt)
	if err != nil {
		return fmt.Errorf("case %s: %w", e.Name, err)
	}
	files := []namedMatrix{{"a.bin", data.A}, {"b.bin", data.B}}
	if isMX(e.TypeA) {
		files = append(files, namedMatrix{"a_scales.bin", flat(data.ScalesA)}, namedMatrix{"b_scales.bin", flat(data.ScalesB)})
	}
	if !e.NullC {
		files = append(files, namedMatrix{"c.bin", data.C})
	}
	files = append(files, namedMatrix{"golden.bin", data.D})
	if e.TypeD != lowp.F32 {
		wide, err := lowp.NewMatrix(lowp.F32, e.M, e.N)
		if err != nil {
			return err
		}
		if err := cvt.MatrixContext(ctx, wide, data.D, lowp.Mode{}, cvt.Options{}); err != nil {
			return err
		}
		files = append(files, namedMatrix{"golden_f32.bin", wide})
	}
	e.Files, err = writeCase(ctx, out, e.Name, files...)
	return err
}
