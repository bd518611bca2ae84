package tensorio

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// An Entry declares a tensor that a [Writer] will be given. It has either a
// Type, or a Format and the fields that follow.
type Entry struct {
	Name  string // kept by safetensors and GGUF
	Shape []int  // in elements
	Type  lowp.Type

	Format mx.Format
	// Block is the format's own if zero. In a stack of matrices the blocks start
	// afresh with each, except that Whole by Whole is one scale for the stack.
	Block      mx.Block
	Convention Convention
	// GlobalDivides says that NVFP4's global scale is a divisor.
	GlobalDivides bool
	// SingleLevel says that NVFP4 has no global scale, which only [GGML] allows.
	SingleLevel bool
}

func (e Entry) scaled() bool { return e.Format != 0 }

// Check returns an error if the entry cannot be written. It wraps
// [lowp.ErrUnsupported] if the convention has no place for the format or shape.
func (e Entry) Check() error {
	if e.scaled() && e.Type != 0 {
		return fmt.Errorf("%w: the entry has both a type and a format", lowp.ErrOption)
	}
	if _, err := storageSize(e.codeType(), e.Shape); err != nil {
		return err
	}
	if !utf8.ValidString(e.Name) || e.Name == metadataKey {
		return fmt.Errorf("%w: %q cannot name a tensor", lowp.ErrOption, e.Name)
	}
	if !e.scaled() {
		return nil
	}
	if _, err := mx.New(e.Format, 0, 0, e.block()); err != nil {
		return err
	}
	if e.SingleLevel && e.Convention != GGML {
		return fmt.Errorf("%w: only the convention %v can leave out a global scale", lowp.ErrOption, GGML)
	}
	f, err := e.Convention.formFor(e.Format, e.Block, e.GlobalDivides)
	if err != nil || e.Convention == Native {
		return err
	}
	if e.Format == mx.NVFP4 && e.GlobalDivides != f.divides {
		return fmt.Errorf("%w: NVFP4's global scale divides in compressed-tensors and multiplies elsewhere, so the recipe must match the convention", lowp.ErrOption)
	}
	_, cols := flatten(e.Shape)
	if len(e.Shape) < 2 {
		return fmt.Errorf("%w: the convention %v needs two dimensions or more, not %v", lowp.ErrUnsupported, e.Convention, e.Shape)
	}
	if b := e.block(); b.Rows == 1 && b.Cols != mx.Whole && !f.raggedRows && cols%e.storedBlock() != 0 {
		return fmt.Errorf("%w: the convention %v needs rows of whole blocks of %d, not of %d elements", lowp.ErrUnsupported, e.Convention, e.storedBlock(), cols)
	}
	if e.hasGlobal() && e.Convention == GGML && !strings.HasSuffix(e.Name, ".weight") {
		return fmt.Errorf("%w: in GGUF only a tensor named P.weight can have a global scale", lowp.ErrUnsupported)
	}
	return nil
}

// form returns how a scaled entry that has been checked is stored.
func (e Entry) form() *form {
	f, _ := e.Convention.formFor(e.Format, e.Block, e.GlobalDivides)
	return f
}

// storedBlock returns the elements of a row that are stored as one. GGUF keeps several blocks of NVFP4 together.
func (e Entry) storedBlock() int {
	if e.Convention == GGML {
		id, _ := ggmlTypeOf(0, e.Format)
		return ggmlTypes[id].elements
	}
	return e.block().Cols
}

func (e Entry) hasGlobal() bool { return isTwoLevel(e.Format) && !e.SingleLevel }

// isTwoLevel reports whether a format has a global scale above its blocks' scales, as NVFP4 does.
func isTwoLevel(f mx.Format) bool { return f.Scale() == lowp.E4M3 }

// Size returns the bytes that the tensor takes in safetensors or GGUF, scales included.
// It is zero if the entry cannot be written.
func (e Entry) Size() int64 {
	if e.Check() != nil {
		return 0
	}
	size := e.codesPart().size
	if e.scaled() {
		size += e.scalesPart().size
	}
	if e.hasGlobal() {
		size += e.globalPart().size
	}
	return size
}

func (e Entry) codeType() lowp.Type {
	if e.scaled() {
		return e.Format.Element()
	}
	return e.Type.Packed()
}

func (e Entry) block() mx.Block { return blockOr(e.Format, e.Block) }

func (e Entry) grid() grid {
	if e.block() == wholeTensor {
		return wholeGrid(e.Shape)
	}
	return gridOf(e.Shape, e.block())
}

// entry returns the entry that holds the same values as t.
func (t Tensor) entry() Entry {
	s := t.scaling
	if s == nil {
		return Entry{Name: t.name, Shape: t.shape, Type: t.typ}
	}
	e := Entry{Name: t.name, Shape: t.shape, Format: s.format, Block: s.grid.block, GlobalDivides: s.divides}
	if t.recorded {
		e.Convention = t.Convention()
	}
	return e
}
