package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	models "github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// The files in the sandbox.
const (
	takenFile    = "taken"
	checkpoint   = "in/model.safetensors"
	npyFile      = "in/vector.npy"
	rawFile      = "in/3x5.f16"
	goldenFolder = "in/case"
	ltFolder     = "in/lt"
	tcvtFolder   = "in"
)

// A sandbox is a temporary folder. The test works one level inside it, so that ".." is watched too.
type sandbox struct {
	scratch string                 // another, unwatched one for open writers
	files   map[string]fs.FileInfo // what it holds between calls
	golden  golden.MatmulManifest
	tensors []tensorio.Tensor // of the checkpoint, and from a file that is closed
}

func newSandbox(t *testing.T) *sandbox {
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	s, work := &sandbox{scratch: t.TempDir()}, filepath.Join(t.TempDir(), "work")
	must(os.MkdirAll(filepath.Join(work, "in"), 0o777))
	t.Chdir(work)
	must(os.WriteFile(takenFile, []byte("someone's notes"), 0o666))
	must(os.WriteFile(rawFile, make([]byte, 30), 0o666))
	must(tensorio.Save(npyFile, "", lowp.MatrixOf(1, 3, []float32{1, 2, 3}), []int{3}))
	must(writeCheckpoint())
	open, err := tensorio.Open(checkpoint)
	must(err)
	t.Cleanup(func() { must(open.Close()) })
	closed, err := tensorio.Open(npyFile)
	must(err)
	s.tensors = append(open.Tensors(), closed.Tensors()...)
	must(closed.Close())
	operand := golden.MatmulOperand{Format: mx.FP4, Layout: layout.NZ}
	s.golden, err = golden.Matmul{M: 3, N: 5, K: 33, A: operand, B: operand}.Write(t.Context(), goldenFolder)
	must(err)
	_, err = golden.Quantize{Rows: 2, Cols: 40, Format: mx.FP4}.Write(t.Context(), quantizeFolder)
	must(err)
	_, err = ascend.WriteLtCases(t.Context(), ltFolder, []ascend.LtCase{{Name: "case", M: 1, N: 1, K: 1}}, ascend.LtRunOptions{})
	must(err)
	must(os.WriteFile(filepath.Join(tcvtFolder, "manifest.json"), []byte(`{"format": "lowp-golden-tcvt", "version": 1, "parameters": {"seed": "0", "edges": false}, "cases": []}`), 0o666))
	s.files = listSandbox()
	return s
}

// writeCheckpoint stores a tensor of each type and each format, in a mix of shapes.
func writeCheckpoint() error {
	shapes := [][]int{{5, 64}, {2, 3, 32}, {33}, {3, 7}, {0, 4}, {4, 0}, {}}
	var entries []tensorio.Entry
	for i, t := range lowp.Types() {
		shape := shapes[i%len(shapes)]
		entries = append(entries, tensorio.Entry{Name: t.String(), Shape: shape, Type: t})
		if i < 2*len(mx.Formats()) {
			entries = append(entries, tensorio.Entry{Name: fmt.Sprint("w", i), Shape: shapes[i%5], Format: mx.Formats()[i/2]})
		}
	}
	w, err := tensorio.Create(checkpoint, tensorio.Contents{Entries: entries})
	if err != nil {
		return err
	}
	defer func() { _ = w.Close() }()
	for _, e := range entries {
		err = errors.Join(err, writeZeros(w, e))
	}
	return cmp.Or(err, w.Commit())
}

// writeZeros writes all of an entry, one matrix of its stack at a time.
func writeZeros(w *tensorio.Writer, e tensorio.Entry) (err error) {
	shape := slices.Concat([]int{1, 1, 1}, e.Shape)[len(e.Shape):]
	var m lowp.Operand = orZero(lowp.NewMatrix(e.Type, shape[1], shape[2]))
	if e.Format != 0 {
		m = orZero(mx.New(e.Format, shape[1], shape[2], e.Block))
	}
	for i := range shape[0] {
		err = errors.Join(err, w.Write(e.Name, i*shape[1], m))
	}
	return err
}

func listSandbox() map[string]fs.FileInfo {
	files := map[string]fs.FileInfo{}
	_ = filepath.Walk("..", func(path string, info fs.FileInfo, err error) error {
		files[path] = info
		return err
	})
	return files
}

// outputPaths returns the paths that a call was given to write, as listSandbox has them.
func outputPaths(args []argument) (paths []string) {
	for _, a := range args {
		if c, ok := a.Interface().(tensorio.Contents); ok && c.ScalesPath != "" {
			paths = append(paths, filepath.Join("../work", c.ScalesPath))
		} else if to, ok := a.Interface().(models.Target); ok && to.ScalesPath != "" {
			paths = append(paths, filepath.Join("../work", to.ScalesPath))
		} else if path, ok := a.Interface().(string); ok && a.output {
			paths = append(paths, filepath.Join("../work", path))
		}
	}
	return paths
}

// strayFiles reports files that a call touched and should not have, and puts the sandbox back as it was.
func (s *sandbox) strayFiles(outputs []string, succeeded bool) (fault error) {
	within := func(path, dir string) bool {
		path, dir = orZero(filepath.Abs(path)), orZero(filepath.Abs(dir))
		return strings.HasPrefix(path+string(filepath.Separator), dir+string(filepath.Separator))
	}
	now := listSandbox()
	for _, path := range slices.Sorted(maps.Keys(now)) {
		was, is := s.files[path], now[path]
		if was != nil && (is.IsDir() || is.Size() == was.Size() && is.ModTime().Equal(was.ModTime())) {
			continue
		}
		if !succeeded || !slices.ContainsFunc(outputs, func(o string) bool { return within(path, o) || within(o, path) }) {
			fault = errors.Join(fault, fmt.Errorf("it wrote %q", path))
		}
		if s.files[path] = is; was == nil {
			delete(s.files, path)
			fault = errors.Join(fault, os.RemoveAll(path))
		}
	}
	for path := range s.files {
		if now[path] == nil {
			fault = errors.Join(fault, fmt.Errorf("it removed %q", path))
		}
	}
	return fault
}

func (d *draw) open() *tensorio.File {
	f, err := tensorio.Open(pick(d, npyFile, checkpoint))
	if err != nil {
		d.t.Fatal(err)
	}
	if d.t.Cleanup(func() { _ = f.Close() }); d.oneIn(8) {
		_ = f.Close()
	}
	return f
}

func (d *draw) tensor() tensorio.Tensor {
	t := pick(d, d.files.tensors...)
	if band, err := t.Band(d.between(0, 3), d.between(0, 4)); err == nil && d.oneIn(4) {
		return band
	}
	return t
}

func (d *draw) entry() tensorio.Entry {
	rows, cols := d.shape()
	e := tensorio.Entry{Name: "w", Shape: []int{rows, cols}}
	if d.oneIn(2) {
		e.Format = usual[mx.Format](d)
		e.Block, e.Convention = d.block(e.Format), pick(d, 0, 0, usual[tensorio.Convention](d))
	} else {
		e.Type = usual[lowp.Type](d)
	}
	return e
}

// create returns a writer, at times a closed one, for one entry or, if that cannot be written, for none.
func (d *draw) create(e tensorio.Entry, copies ...tensorio.Tensor) *tensorio.Writer {
	contents := tensorio.Contents{Copies: copies}
	if e.Check() == nil {
		contents.Entries = []tensorio.Entry{e}
	}
	w, err := tensorio.Create(filepath.Join(d.files.scratch, "out.safetensors"), contents)
	if err != nil {
		return new(tensorio.Writer)
	}
	if d.t.Cleanup(func() { _ = w.Close() }); d.oneIn(10) {
		_ = w.Close()
	}
	return w
}
