package tensorio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/outfile"
)

// Contents declares all that a file will hold, so that its header can be
// written first and its data in any order.
type Contents struct {
	Entries  []Entry           // to be given to [Writer.Write]
	Copies   []Tensor          // to be given to [Writer.Copy]
	Metadata map[string]string // kept by safetensors only
	// ScalesPath names a second file for the scales of the only tensor. A raw or
	// .npy file of scaled codes needs it, having no room for them. Nor has it
	// room for NVFP4's global scale, which the caller must then keep.
	ScalesPath string
}

// A Writer fills a file a band of rows at a time, from any number of goroutines.
// Nothing appears under the file's name until [Writer.Commit].
type Writer struct {
	path    string
	files   []*outfile.File
	tensors map[string]*output
	sizes   map[string]int64
}

// Create starts a file whose extension picks the container: safetensors, or
// .npy or raw, which hold one tensor. Defer [Writer.Close].
//
// A type that the container lacks is written as unsigned codes. In safetensors
// the metadata then records it, as it does every scaled tensor's format, and
// [Open] needs no hint.
func Create(path string, contents Contents) (*Writer, error) {
	w := &Writer{path: path, tensors: map[string]*output{}, sizes: map[string]int64{}}
	if err := w.start(contents); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// orEmpty lets the nil that a failed [Create] returns act as a Writer with no entries.
func (w *Writer) orEmpty() *Writer { return cmp.Or(w, &Writer{}) }

// Close discards the file unless it was committed. Closing again does nothing.
func (w *Writer) Close() error {
	var err error
	for _, f := range w.orEmpty().files {
		err = errors.Join(err, f.Remove())
	}
	return err
}

// Parts returns the bytes of each array in the file, by its stored name, as the
// index of a sharded checkpoint lists them. A scaled tensor has several.
func (w *Writer) Parts() map[string]int64 { return maps.Clone(w.orEmpty().sizes) }

// Write stores m, a [lowp.Matrix] or an [mx.Matrix], as the named entry's rows
// from the given one on. Each row is written once. A scaled band must not cross
// from one matrix of a stack to the next unless its blocks divide them evenly,
// and bands that split a block must agree on its scale.
func (w *Writer) Write(name string, row int, m lowp.Operand) error {
	w = w.orEmpty()
	out, ok := w.tensors[name]
	if !ok || out.verbatim != nil {
		return fmt.Errorf("%s: %w: no entry is named %q", w.path, lowp.ErrOption, name)
	}
	if err := out.check(row, m); err != nil {
		return fmt.Errorf("%s: entry %q: %w", w.path, name, err)
	}
	codes, scales, err := out.claim(row, m)
	if err != nil {
		return fmt.Errorf("%s: entry %q: %w", w.path, name, err)
	}
	if err = writeRows(out.codes, row, codes); err == nil && out.scaled() {
		err = writeRows(out.scales, out.grid().scaleRow(row), scales)
	}
	if err != nil {
		out.mu.Lock()
		defer out.mu.Unlock()
		out.written.failed = true
	}
	return err
}

func writeRows(regions []region, row int, m lowp.Matrix) error {
	for _, r := range regions {
		if _, err := r.file.WriteAt(fileBytes(m, r.typ), r.offset+int64(row)*int64(r.typ.RowBytes(m.Cols()))); err != nil {
			return err
		}
	}
	return nil
}

// Copy stores the named one of [Contents.Copies]. From safetensors to
// safetensors its bytes, scales and names stay as they are, even if lowp cannot
// decode it; from other containers its values do.
func (w *Writer) Copy(ctx context.Context, name string) error {
	w = w.orEmpty()
	out, ok := w.tensors[name]
	if !ok || out.source.codes == nil {
		return fmt.Errorf("%s: %w: no copy is named %q", w.path, lowp.ErrOption, name)
	}
	if ctx == nil {
		return fmt.Errorf("%s: %w: the context is nil", w.path, lowp.ErrOption)
	}
	if out.verbatim == nil {
		return out.source.eachPiece(func(row int, piece Tensor) error {
			m, err := piece.ReadOperand()
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			return w.Write(name, row, m)
		})
	}
	for i, a := range out.source.arrays() {
		if err := copyArray(ctx, out.verbatim[i], a); err != nil {
			return err
		}
	}
	out.mu.Lock()
	defer out.mu.Unlock()
	out.written.add(0, out.source.Rows())
	return nil
}

func copyArray(ctx context.Context, dst region, src *array) error {
	buf := make([]byte, min(src.size, 1<<20))
	for done := int64(0); done < src.size; done += int64(len(buf)) {
		buf = buf[:min(int64(len(buf)), src.size-done)]
		if err := cmp.Or(ctx.Err(), readFull(src.stored, buf, done)); err != nil {
			return fmt.Errorf("%s: %w", src.path, err)
		}
		if _, err := dst.file.WriteAt(buf, dst.offset+done); err != nil {
			return err
		}
	}
	return nil
}

// Commit puts the file under its name, provided that every row was written.
// Whether or not it succeeds, it closes the Writer.
func (w *Writer) Commit() (err error) {
	if len(w.orEmpty().files) == 0 {
		return fmt.Errorf("%w: the Writer is not from Create", lowp.ErrOption)
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	for name, out := range w.tensors {
		rows, cols := flatten(out.Shape)
		if out.written.failed || cols > 0 && out.written.count() != rows {
			return fmt.Errorf("%s: %w: not all of the %d rows of %q were written", w.path, lowp.ErrShape, rows, name)
		}
		global := []float32{1}
		if out.globalValue != nil {
			global[0] = *out.globalValue
		}
		if err := writeRows(out.global, 0, lowp.MatrixOf(1, 1, global)); err != nil {
			return err
		}
	}
	return outfile.Commit(w.files...)
}
