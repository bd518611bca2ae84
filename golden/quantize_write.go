package golden

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/files/outdir"
	"github.com/lowp/lowp/mx"
)

// QuantizeManifest is the manifest.json that [Quantize.Write] writes.
type QuantizeManifest struct {
	Format  string `json:"format"`  // "lowp-golden-quantize"
	Version int    `json:"version"` // 1; it rises if a field changes its meaning, or the same parameters give other files

	// Parameters has its defaults filled in. Written again, it gives the same files.
	Parameters Quantize `json:"parameters"`
	Files      []File   `json:"files"`
}

const quantizeFormat, quantizeVersion = "lowp-golden-quantize", 1

// ReadQuantizeManifest is [ReadMatmulManifest] for the case of a quantiser.
func ReadQuantizeManifest(dir string) (QuantizeManifest, error) {
	return manifest.Read[QuantizeManifest](dir, quantizeFormat, quantizeVersion)
}

// File is [MatmulManifest.File] for the files that [Quantize.Write] lists.
func (m QuantizeManifest) File(name string) (File, error) {
	return MatmulManifest{Files: m.Files}.File(name)
}

// Write puts the case in dir, as [Matmul.Write] does. Beside manifest.json it writes:
//
//	x.bin               the input
//	rotated.bin         what the Hadamard step makes of it, if there is one
//	codes.bin           the elements
//	scales.bin          their scales
//	zero_points.bin     if it is asymmetric: of the elements' type, but float32 for Ascend
//	inverse_scales.bin  for Ascend's INT8, whose kernel takes 1 / scale
//	global.bin          NVFP4's global scale
//	amax.bin            the largest magnitude of what is quantised to NVFP4
func (q Quantize) Write(ctx context.Context, dir string) (QuantizeManifest, error) {
	q, err := q.resolved(ctx)
	if err != nil {
		return QuantizeManifest{}, err
	}
	out, err := outdir.Create(dir)
	if err != nil {
		return QuantizeManifest{}, err
	}
	defer out.Discard()
	data, err := q.matrices(ctx)
	if err = cmp.Or(err, os.MkdirAll(out.Path(""), 0o777)); err != nil {
		return QuantizeManifest{}, err
	}
	q.Input = lowp.Matrix{}
	written := QuantizeManifest{Format: quantizeFormat, Version: quantizeVersion, Parameters: q}
	for _, name := range []string{inputFile, rotatedFile, codesFile, scalesFile, zeroPointsFile, inverseScalesFile, globalFile, amaxFile} {
		if m, ok := data[name]; ok {
			f := plannedFile{File: q.describe(name, m)}
			if err := cmp.Or(ctx.Err(), f.write(ctx, out.Path(name), []lowp.Matrix{m}, false)); err != nil {
				return QuantizeManifest{}, err
			}
			written.Files = append(written.Files, f.File)
		}
	}
	if err := cmp.Or(manifest.Write(out.Path(""), written), ctx.Err()); err != nil {
		return QuantizeManifest{}, err
	}
	if err := out.Commit(); err != nil {
		return QuantizeManifest{}, err
	}
	return written, nil
}

func (q Quantize) describe(name string, m lowp.Matrix) File {
	f := File{Name: name, Type: m.Type().Unpacked(), Rows: m.Rows(), Cols: m.Cols()}
	if name == scalesFile || name == zeroPointsFile || name == inverseScalesFile {
		f.Layout = q.ScaleLayout
	}
	return f
}

// matrices returns the content of a resolved case's files, by their names.
func (q Quantize) matrices(ctx context.Context) (map[string]lowp.Matrix, error) {
	x, err := q.input(ctx)
	if err != nil {
		return nil, err
	}
	values, err := q.prepare(ctx, x)
	if err != nil {
		return nil, err
	}
	r, err := q.quantize(ctx, values)
	if err != nil {
		return nil, err
	}
	data, err := q.results(ctx, values, r)
	if data[inputFile] = x; q.Hadamard {
		data[rotatedFile] = values
	}
	return data, err
}

func (q Quantize) input(ctx context.Context) (x lowp.Matrix, err error) {
	rows, cols := q.shape()
	switch {
	case !q.Input.IsZero():
		return q.Input, nil
	case q.InputGiven:
		return x, fmt.Errorf("%w: the case's input was given, so Input must be set", lowp.ErrOption)
	case q.Fill == Fill{}:
		x, err = q.drawHardInput(ctx)
	default:
		x, err = newDrawer(q.Fill, q.Seed, inputFile, q.Format.Element(), q.Block).matrix(ctx, q.InType, rows, cols)
	}
	if q.Transpose && err == nil {
		return transposedMatrix(ctx, x)
	}
	return x, err
}

// results returns what a kernel is to write, as its vendor stores that, by the files' names.
func (q Quantize) results(ctx context.Context, values lowp.Matrix, r quantized) (data map[string]lowp.Matrix, err error) {
	data = map[string]lowp.Matrix{codesFile: r.codes, scalesFile: r.scales}
	if q.Asymmetric {
		data[zeroPointsFile] = r.zeroPoints
	}
	switch {
	case q.Format.Scale() == lowp.E4M3:
		amax, amaxErr := mx.AmaxContext(ctx, values)
		data[globalFile], data[amaxFile] = lowp.MatrixOf(1, 1, []float32{r.global}), lowp.MatrixOf(1, 1, []float32{amax})
		if q.repeatsScales() {
			data[scalesFile], err = repeatRows(r.scales, q.Block.Rows, values.Rows())
		}
		err = cmp.Or(amaxErr, err)
	case q.Recipe == mx.Ascend && !q.Format.Element().IsFloat():
		if data[inverseScalesFile], err = reciprocals(r.scales); q.Asymmetric && err == nil {
			data[zeroPointsFile], err = float32Matrix(r.zeroPoints)
		}
	}
	return data, err
}

// reciprocals leaves zeros as they are.
func reciprocals(m lowp.Matrix) (lowp.Matrix, error) {
	m, err := float32Matrix(m)
	x, _ := lowp.Elements[float32](m)
	for i := range x {
		if x[i] != 0 {
			x[i] = 1 / x[i]
		}
	}
	return m, err
}
