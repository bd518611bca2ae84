package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// matrix returns the values of at in the type t. A failure gives a matrix that no writer accepts.
func matrix(t lowp.Type, rows, cols int, at func(row, col int) float64) lowp.Matrix {
	values := make([]float64, rows*cols)
	for i := range values {
		values[i] = at(i/cols, i%cols)
	}
	m, err := lowp.NewMatrix(t, rows, cols)
	if err != nil || cvt.Matrix(m, lowp.MatrixOf(rows, cols, values), lowp.Mode{}, cvt.Options{}) != nil {
		return lowp.Matrix{}
	}
	return m
}

// plain returns six values that t holds exactly.
func plain(t lowp.Type, rows, cols int) lowp.Matrix {
	values := []float64{1, 2, 3, 0, 100, 127}
	if t == lowp.E8M0 {
		values = []float64{0.5, 1, 2, 4, 8, 0.25}
	} else if t.IsFloat() {
		values = []float64{0.5, -1, 1.5, 0, 1, -0.5}
	} else if t.Bits() == 4 {
		values = []float64{1, 2, 3, 0, 6, 7}
	}
	return matrix(t, rows, cols, func(row, col int) float64 { return values[row*cols+col] })
}

// element runs through the values of E2M1, which every scaled format's elements hold.
func element(row, col int) float64 {
	i := (3*row + col) % 15
	return [...]float64{0, 0.5, 1, 1.5, 2, 3, 4, 6}[(i+1)/2] * float64(1-2*(i%2))
}

// scaled returns a matrix whose neighbouring blocks differ in scale.
func scaled(e tensorio.Entry) mx.Matrix {
	rows, cols, unit := e.Shape[0], e.Shape[len(e.Shape)-1], 1.0
	if len(e.Shape) == 3 {
		rows *= e.Shape[1]
	}
	if e.Format == mx.INT8 {
		unit = 16
	}
	scaleRows, scaleCols := e.Block.ScaleShape(rows, cols)
	m := mx.Wrap(
		matrix(e.Format.Element(), rows, cols, func(row, col int) float64 { return unit * element(row, col) }),
		matrix(e.Format.Scale(), scaleRows, scaleCols, func(row, col int) float64 { return math.Ldexp(0.5, (2*row+col)%5) }),
		e.Block)
	if e.GlobalDivides {
		return m.WithGlobalDivisor(4)
	} else if e.Format.Scale() == lowp.E4M3 {
		return m.WithGlobal(0.25)
	}
	return m
}

func write(path string, contents tensorio.Contents) error {
	w, err := tensorio.Create(path, contents)
	if err != nil {
		return err
	}
	for _, e := range contents.Entries {
		if e.Format != 0 {
			err = errors.Join(err, w.Write(e.Name, 0, scaled(e)))
		} else {
			err = errors.Join(err, w.Write(e.Name, 0, plain(e.Type, e.Shape[len(e.Shape)-2], e.Shape[len(e.Shape)-1])))
		}
	}
	if err == nil {
		err = w.Commit()
	}
	return errors.Join(err, w.Close())
}

func writePlain(dir string) (err error) {
	for name, t := range map[string]lowp.Type{
		"bf16.bin": lowp.BF16, "e2m1.bin": lowp.E2M1x2, "e2m3.bin": lowp.E2M3,
		"f32.npy": lowp.F32, "bf16.npy": lowp.BF16, "e2m1.npy": lowp.E2M1x2,
	} {
		err = errors.Join(err, tensorio.Save(filepath.Join(dir, name), "", plain(t, 2, 3), nil))
	}
	// The container has a dtype for some types. For the rest, lowp's metadata names it.
	dtypes := tensorio.Contents{
		Entries:  []tensorio.Entry{{Name: "e2m1", Shape: []int{3, 2}, Type: lowp.E2M1x2}},
		Metadata: map[string]string{"format": "pt"},
	}
	var others, later tensorio.Contents
	types := lowp.Types()
	for _, text := range []string{"e6m9_ieee", "e4m7b-1_nan2", "binary8p4se", "e1m2b0_inf_uzx2"} {
		t, _ := lowp.ParseType(text) // writing a zero Type fails
		types = append(types, t)
	}
	for _, t := range types {
		e := tensorio.Entry{Name: t.Unpacked().String(), Shape: []int{2, 3}, Type: t}
		switch {
		case t != t.Packed():
		case t > lowp.U64:
			later.Entries = append(later.Entries, e)
		case t.Bits() < 8 || t == lowp.HiF8:
			others.Entries = append(others.Entries, e)
		default:
			dtypes.Entries = append(dtypes.Entries, e)
		}
	}
	return errors.Join(err, write(filepath.Join(dir, "dtypes.safetensors"), dtypes), write(filepath.Join(dir, "metadata.safetensors"), others),
		write(filepath.Join(dir, "types.safetensors"), later))
}

func entry(f mx.Format, blockRows, blockCols int, shape ...int) tensorio.Entry {
	block := mx.Block{Rows: blockRows, Cols: blockCols}
	return tensorio.Entry{Name: fmt.Sprintf("%v.%v.weight", f, block), Shape: shape, Format: f, Block: block}
}

func writeScaled(dir string) (err error) {
	fp4, fp8, nvfp4 := entry(mx.FP4, 1, 32, 2, 64), entry(mx.FP8, 1, 32, 2, 64), entry(mx.NVFP4, 1, 16, 2, 32)
	divided := nvfp4
	divided.Name, divided.GlobalDivides = "divided.weight", true
	perTensor, perRow := entry(mx.ScaledE4M3, mx.Whole, mx.Whole, 2, 8), entry(mx.ScaledE4M3, 1, mx.Whole, 2, 8)
	tiles := entry(mx.ScaledE4M3, 128, 128, 2, 130)
	native := []tensorio.Entry{divided, entry(mx.FP4, 32, 1, 33, 2)}
	for _, f := range mx.Formats() {
		native = append(native, entry(f, 1, min(32, f.Block().Cols), 2, 35))
	}
	for convention, entries := range map[tensorio.Convention][]tensorio.Entry{
		tensorio.Native:            native,
		tensorio.GPTOSS:            {entry(mx.FP4, 1, 32, 2, 2, 64)},
		tensorio.GPTOSSOriginal:    {fp4},
		tensorio.DeepSeek:          {tiles},
		tensorio.ModelOpt:          {fp4, fp8, nvfp4, perTensor, perRow},
		tensorio.CompressedTensors: {fp4, fp8, divided, perTensor, perRow, tiles},
	} {
		for i := range entries {
			entries[i].Convention = convention
		}
		err = errors.Join(err, write(filepath.Join(dir, convention.String()+".safetensors"), tensorio.Contents{Entries: entries}))
	}
	var defined tensorio.Contents
	for _, name := range []string{"mx-e3m4", "nv-e3m2", "scaled-binary8p4se"} {
		defined.Entries = append(defined.Entries, entry(formatNamed(name), 1, 16, 2, 35))
	}
	err = errors.Join(err, write(filepath.Join(dir, "formats.safetensors"), defined))
	for _, ext := range []string{".bin", ".npy"} {
		pair := tensorio.Contents{Entries: []tensorio.Entry{fp4}, ScalesPath: filepath.Join(dir, "mxfp4_scales"+ext)}
		err = errors.Join(err, write(filepath.Join(dir, "mxfp4_codes"+ext), pair))
	}
	return err
}

func writeCheckpoints(ctx context.Context, dir string) error {
	return errors.Join(
		writeCheckpoint(ctx, filepath.Join(dir, "checkpoint"), `{"hidden_size": 64}`, tensorio.CompressedTensors),
		writeCheckpoint(ctx, filepath.Join(dir, "native-model"), `{"model_type": "llama"}`, tensorio.Native))
}

// writeCheckpoint quantises a model of two shards, whose weights MXFP4 holds exactly.
func writeCheckpoint(ctx context.Context, out, config string, convention tensorio.Convention) (err error) {
	model, err := os.MkdirTemp("", "model")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(model)) }()
	weight := matrix(lowp.BF16, 2, 64, func(row, col int) float64 { return math.Ldexp(element(row, col), 2*row+col/32-1) })
	const first, second = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
	index := fmt.Appendf(nil, `{"weight_map": {"up.weight": %q, "up.bias": %q}}`, first, second)
	if err := errors.Join(
		tensorio.Save(filepath.Join(model, first), "up.weight", weight, nil),
		tensorio.Save(filepath.Join(model, second), "up.bias", plain(lowp.BF16, 1, 6), []int{6}),
		os.WriteFile(filepath.Join(model, "model.safetensors.index.json"), index, 0o666),
		os.WriteFile(filepath.Join(model, "config.json"), []byte(config), 0o666),
	); err != nil {
		return err
	}
	src, err := tensorio.Open(model)
	if err != nil {
		return err
	}
	_, err = checkpoint.Quantize(ctx, src, out, checkpoint.Target{Format: mx.FP4, Convention: convention}, checkpoint.Options{})
	return errors.Join(err, src.Close())
}

// writeNeighbours writes plain FP8 weights beside arrays that no convention accounts for. The
// order of the arrays shows that lowp wrote one file, and the other needs lowp's key for that.
// A third file has one array alone, under a name that a convention uses.
func writeNeighbours(dir string) (err error) {
	for file, sibling := range map[string]string{"neighbours.safetensors": "up.weight_gain", "marked.safetensors": "up.gain"} {
		err = errors.Join(err, write(filepath.Join(dir, file), tensorio.Contents{Entries: []tensorio.Entry{
			{Name: "up.weight", Shape: []int{2, 3}, Type: lowp.E4M3}, {Name: sibling, Shape: []int{2, 3}, Type: lowp.F32},
		}}))
	}
	return errors.Join(err, tensorio.Save(filepath.Join(dir, "lone.safetensors"), "up.qweight", plain(lowp.U8, 2, 3), nil))
}

// writeAxes writes a square stack with a note of which way round it lies.
func writeAxes(dir string) error {
	const name = "l.experts.down_proj"
	return write(filepath.Join(dir, "axes.safetensors"), tensorio.Contents{
		Entries: []tensorio.Entry{{Name: name, Shape: []int{1, 2, 2}, Type: lowp.E4M3}}, Axes: map[string]string{name: "ENK"},
	})
}

// writeCopy copies a weight of Mistral's away from the configuration that gives its tiles.
func writeCopy(ctx context.Context, dir string) (err error) {
	model, err := os.MkdirTemp("", "model")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(model)) }()
	m := scaled(entry(mx.ScaledE4M3, 2, 4, 2, 8))
	const params = `{"quantization": {"qformat_weight": "fp8_e4m3", "block_size_out": 2, "block_size_in": 4}}`
	if err := errors.Join(
		tensorio.Save(filepath.Join(model, "codes.safetensors"), "up.weight", m.Codes(), nil),
		tensorio.Save(filepath.Join(model, "scales.safetensors"), "up.qscale_weight", m.Scales(), nil),
		os.WriteFile(filepath.Join(model, "params.json"), []byte(params), 0o666),
	); err != nil {
		return err
	}
	src, err := tensorio.Open(model)
	if err != nil {
		return err
	}
	w, err := tensorio.Create(filepath.Join(dir, "settings.safetensors"), tensorio.Contents{Copies: src.Tensors()})
	return errors.Join(err, w.Copy(ctx, "up.weight"), w.CommitContext(ctx), src.Close())
}

func writeGGUF(dir string) error {
	empty := append([]byte("GGUF\x03"), make([]byte, 27)...) // no keys and no tensors
	src, err := tensorio.OpenReader("empty.gguf", bytes.NewReader(empty), int64(len(empty)))
	if err != nil {
		return err
	}
	entries := []tensorio.Entry{entry(mx.FP4, 1, 32, 2, 64), entry(mx.NVFP4, 1, 16, 2, 64)}
	for i := range entries {
		entries[i].Convention = tensorio.GGML
	}
	return write(filepath.Join(dir, "ggml.gguf"), tensorio.Contents{Source: src, Entries: entries})
}
