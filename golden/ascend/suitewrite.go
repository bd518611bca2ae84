package ascend

import (
	"cmp"
	"context"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/files/outdir"
)

const tcvtFormat, tcvtVersion = "lowp-golden-tcvt", 1

// TCVTManifest is the manifest.json that [WriteTCVTSuite] writes.
type TCVTManifest struct {
	Format     string           `json:"format"`  // "lowp-golden-tcvt"
	Version    int              `json:"version"` // 1; it rises if the same parameters ever give other files
	Parameters TCVTSuiteOptions `json:"parameters"`
	Cases      []TCVTEntry      `json:"cases"`
}

// TCVTEntry describes the folder of one case.
type TCVTEntry struct {
	Name     string        `json:"name"`
	Valid    Region        `json:"valid"`
	Rounding lowp.Rounding `json:"rounding"`
	Saturate bool          `json:"saturate"` // in effect, so never for float32
	Files    []golden.File `json:"files"`    // the source, then the golden
}

// ReadTCVTManifest returns the manifest of a folder that [WriteTCVTSuite] wrote.
// [golden.File.Read] reads a case's files, given the folder of the case's name in
// dir. For a later version of the format, the error wraps [lowp.ErrUnsupported].
func ReadTCVTManifest(dir string) (TCVTManifest, error) {
	m, err := manifest.Read[TCVTManifest](dir, tcvtFormat, tcvtVersion)
	if err := cmp.Or(err, checkCaseNames(dir, m.Cases, func(e TCVTEntry) string { return e.Name })); err != nil {
		return TCVTManifest{}, err
	}
	return m, nil
}

// WriteTCVTSuite fills dir as [golden.Matmul.Write] does. It then holds
// manifest.json and a folder for each case of [TCVTSuite], with
// the raw files that the vendor's harness reads: x1_gm.bin, and golden.bin or,
// in a saturation case, golden_truncated.bin.
func WriteTCVTSuite(ctx context.Context, dir string, opt TCVTSuiteOptions) (TCVTManifest, error) {
	cases, err := TCVTSuite(opt)
	if err != nil {
		return TCVTManifest{}, err
	}
	m := TCVTManifest{Format: tcvtFormat, Version: tcvtVersion, Parameters: opt}
	err = writeFolder(ctx, dir, &m, len(cases), func(ctx context.Context, out *outdir.Dir, i int) error {
		c, result := cases[i], "golden.bin"
		if strings.HasPrefix(c.Name, saturationPrefix) {
			result = "golden_truncated.bin"
		}
		files, err := writeCase(ctx, out, c.Name, namedMatrix{"x1_gm.bin", c.Src}, namedMatrix{result, c.Golden})
		m.Cases = append(m.Cases, TCVTEntry{c.Name, c.Valid, c.Mode.Rounding, c.Mode.Saturate, files})
		return err
	})
	if err != nil {
		return TCVTManifest{}, err
	}
	return m, nil
}
