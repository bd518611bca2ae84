package tensorio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/outfile"
	"github.com/lowp/lowp/internal/parallel"
)

// Contents declares all that a file will hold, so that its header can be
// written first and its data in any order.
type Contents struct {
	Entries  []Entry           // to be given to [Writer.Write]
	Copies   []Tensor          // to be given to [Writer.Copy]
	Metadata map[string]string // kept by safetensors, and by GGUF as keys that hold strings
	// Axes gives tensors, by name, their [Tensor.Axes]. A copy keeps its own
	// unless it is listed. Only safetensors has room for them.
	Axes map[string]string
	// ScalesPath names a second file for the scales of the only tensor. A raw or
	// .npy file of scaled codes needs it, having no room for them. Nor has it
	// room for NVFP4's global scale, which the caller must then keep.
	ScalesPath string
	// Source is the open model that the file is made from, if any. If both are
	// safetensors or both GGUF, its metadata is kept where Metadata does not replace
	// it, but for the keys that describe its quantisation or its split into parts.
	// A GGUF file needs one, and keeps its order of tensors too.
	Source *File
}

// A Writer fills a file a band of rows at a time, from any number of goroutines.
// Nothing appears under the file's name until [Writer.Commit].
type Writer struct {
	path    string
	files   []*outfile.File
	tensors map[string]*output
	sizes   map[string]int64
}

// Create starts a file whose extension picks the container: safetensors, GGUF,
// or .npy or raw, which hold one tensor. Defer [Writer.Close].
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
	return w.WriteContext(context.Background(), name, row, m)
}

// WriteContext is [Writer.Write] that stops when ctx ends. The file can then no longer be committed.
func (w *Writer) WriteContext(ctx context.Context, name string, row int, m lowp.Operand) error {
	return w.orEmpty().write(ctx, name, row, 0, m, false)
}

// WritePiece stores m, which has one row, as part of the named entry's given row,
// from the given column on. It lets a row be written that is too long to hold at
// once. Pieces must meet on a byte and between blocks that are one row high. A
// block as wide as the row may be cut anywhere, by pieces that agree on its scale.
func (w *Writer) WritePiece(ctx context.Context, name string, row, col int, m lowp.Operand) error {
	return w.orEmpty().write(ctx, name, row, col, m, true)
}

func (w *Writer) write(ctx context.Context, name string, row, col int, m lowp.Operand, piece bool) error {
	out, ok := w.tensors[name]
	if !ok || out.verbatim != nil {
		return fmt.Errorf("%s: %w: no entry is named %q", w.path, lowp.ErrOption, name)
	}
	if err := cmp.Or(parallel.CheckContext(ctx), out.check(row, col, m, piece)); err != nil {
		return fmt.Errorf("%s: entry %q: %w", w.path, name, err)
	}
	codes, scales, err := out.claim(row, col, m)
	if err != nil {
		return fmt.Errorf("%s: entry %q: %w", w.path, name, err)
	}
	if err = out.store(ctx, row, col, codes, scales); err != nil {
		out.mu.Lock()
		defer out.mu.Unlock()
		out.written.failed = true
	}
	return err
}

// Copy stores the named one of [Contents.Copies]. From safetensors to
// safetensors its bytes, scales and names stay as they are, even if lowp cannot
// decode it, and likewise from GGUF to GGUF; between other containers its values do.
func (w *Writer) Copy(ctx context.Context, name string) error {
	w = w.orEmpty()
	out, ok := w.tensors[name]
	if !ok || out.source.codes == nil {
		return fmt.Errorf("%s: %w: no copy is named %q", w.path, lowp.ErrOption, name)
	}
	if err := parallel.CheckContext(ctx); err != nil {
		return fmt.Errorf("%s: %w", w.path, err)
	}
	t := out.source
	ctx, progress := parallel.Begin(ctx, t.Size())
	if out.verbatim == nil {
		return t.eachPart(out.canCut(pieceWidth(t.Block().Cols, t.Cols())), func(row, col int, part Tensor) error {
			defer progress.Add(part.Size())
			m, err := part.ReadOperandContext(ctx)
			if err != nil {
				return err
			}
			return w.write(ctx, name, row, col, m, part.Cols() < t.Cols())
		})
	}
	for i, a := range t.arrays() {
		if err := copyArray(ctx, out.verbatim[i], a, progress); err != nil {
			return err
		}
	}
	out.mu.Lock()
	defer out.mu.Unlock()
	out.written.add(0, int64(t.Rows())*int64(t.Cols()))
	return nil
}

func copyArray(ctx context.Context, dst region, src *array, progress *parallel.Progress) error {
	buf := make([]byte, min(src.size, 1<<20))
	for done := int64(0); done < src.size; done += int64(len(buf)) {
		buf = buf[:min(int64(len(buf)), src.size-done)]
		if err := cmp.Or(ctx.Err(), readFull(src.stored, buf, done)); err != nil {
			return fmt.Errorf("%s: %w", src.header.path, err)
		}
		if _, err := dst.file.WriteAt(buf, dst.offset+done); err != nil {
			return err
		}
		progress.Add(int64(len(buf)))
	}
	return nil
}

// Commit puts the file under its name, provided that every row was written.
// Whether or not it succeeds, it closes the Writer.
func (w *Writer) Commit() error { return w.CommitContext(context.Background()) }

// CommitContext is [Writer.Commit] that discards the file instead if ctx ends
// before the data has reached the disk.
func (w *Writer) CommitContext(ctx context.Context) (err error) {
	if len(w.orEmpty().files) == 0 {
		return fmt.Errorf("%w: the Writer is not from Create", lowp.ErrOption)
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	if err := parallel.CheckContext(ctx); err != nil {
		return fmt.Errorf("%s: %w", w.path, err)
	}
	for name, out := range w.tensors {
		rows, cols := flatten(out.Shape)
		if out.written.failed || out.written.count() != int64(rows)*int64(cols) {
			return fmt.Errorf("%s: %w: not all of the %d rows of %q were written", w.path, lowp.ErrShape, rows, name)
		}
		if err := out.storeGlobals(parallel.Watch(ctx, nil)); err != nil {
			return err
		}
	}
	return outfile.CommitContext(ctx, w.files...)
}
