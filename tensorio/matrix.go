package tensorio

import (
	"context"
	"errors"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// Load returns the elements of one unscaled tensor as they are stored. It is
// [Open], [File.Tensor] and [Tensor.Read] in one call, so the empty name asks for
// the file's only tensor. To read several, open the file once instead.
func Load(path, name string) (lowp.Matrix, error) {
	return LoadContext(context.Background(), path, name)
}

// LoadContext is [Load] that stops when ctx ends.
func LoadContext(ctx context.Context, path, name string) (lowp.Matrix, error) {
	f, err := Open(path)
	if err != nil {
		return lowp.Matrix{}, err
	}
	return readAndClose(ctx, f, name, Tensor.read)
}

// LoadScaled is [Load] for a tensor of codes and scales; see [Tensor.ReadScaled].
func LoadScaled(path, name string) (mx.Matrix, error) {
	return LoadScaledContext(context.Background(), path, name)
}

// LoadScaledContext is [LoadScaled] that stops when ctx ends.
func LoadScaledContext(ctx context.Context, path, name string) (mx.Matrix, error) {
	f, err := Open(path)
	if err != nil {
		return mx.Matrix{}, err
	}
	return readAndClose(ctx, f, name, Tensor.readScaled)
}

// LoadRaw is [Load] for a file with no header; see [OpenRaw].
func LoadRaw(path string, t lowp.Type, shape ...int) (lowp.Matrix, error) {
	return LoadRawContext(context.Background(), path, t, shape...)
}

// LoadRawContext is [LoadRaw] that stops when ctx ends.
func LoadRawContext(ctx context.Context, path string, t lowp.Type, shape ...int) (lowp.Matrix, error) {
	f, err := OpenRaw(path, t, shape...)
	if err != nil {
		return lowp.Matrix{}, err
	}
	return readAndClose(ctx, f, "", Tensor.read)
}

func readAndClose[M lowp.Matrix | mx.Matrix](ctx context.Context, f *File, name string, read func(Tensor, context.Context) (M, error)) (m M, err error) {
	t, err := f.Tensor(name)
	if err == nil {
		m, err = read(t, ctx)
	}
	return m, errors.Join(err, f.Close())
}

// Save writes one matrix, a [lowp.Matrix] or an [mx.Matrix], to a file whose
// extension picks the container. Only safetensors keeps the name, and only it
// can hold a scaled matrix. A nil shape stands for the matrix's own. [Load] and
// [LoadScaled] read it back.
func Save(path, name string, m lowp.Operand, shape []int) error {
	return SaveContext(context.Background(), path, name, m, shape)
}

// SaveContext is [Save] that stops when ctx ends, and then leaves whatever was under the path.
func SaveContext(ctx context.Context, path, name string, m lowp.Operand, shape []int) error {
	e := Entry{Name: name, Shape: shape}
	switch m := m.(type) {
	case lowp.Matrix:
		e.Type = m.Type()
	case mx.Matrix:
		if m.Check() == nil && m.Format() == 0 {
			return fmt.Errorf("%s: %w: %v is none of the named formats; save its codes and scales apart", path, lowp.ErrUnsupported, m)
		}
		e.Format, e.Block = m.Format(), m.Block()
		_, e.GlobalDivides = m.Global()
	default:
		return fmt.Errorf("%s: %w: a %T is not a matrix", path, lowp.ErrType, m)
	}
	if err := m.Check(); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if shape == nil {
		e.Shape = []int{m.Rows(), m.Cols()}
	}
	w, err := Create(path, Contents{Entries: []Entry{e}})
	if err != nil {
		return err
	}
	if err := w.WriteContext(ctx, name, 0, m); err != nil {
		return errors.Join(err, w.Close())
	}
	return w.CommitContext(ctx)
}
