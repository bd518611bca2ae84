package matarg

import (
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A pairing is codes and scales that come from two arguments.
type pairing struct {
	codes, scales selection
	typ           lowp.Type // of the scales
	block         mx.Block  // zero if it is to be guessed
	blockFlag     string
	kDown         bool
}

// match returns the block, and the row of the scales at which those of the codes begin.
func (p pairing) match() (block mx.Block, first int, err error) {
	dims := len(p.codes.Shape())
	if dims < len(p.codes.stored.Shape()) && dims < len(p.scales.Shape()) && isStack(p.scales.Tensor) {
		return block, 0, fmt.Errorf("%w: the codes have an index, so the stack of scales %v needs one too", lowp.ErrShape, p.scales.Shape())
	}
	if !p.codes.ranged {
		block, err = p.fit(p.codes.Tensor, p.scales.Tensor, true)
		return block, 0, err
	}
	if len(p.codes.uncut.Shape()) == 1 {
		return block, 0, fmt.Errorf("%w: a range of a vector's elements cannot take scales from another file", lowp.ErrShape)
	}
	block, err = p.fit(p.codes.uncut, p.scales.uncut, !p.scales.ranged)
	if err != nil { // the scales are the range's own
		block, err = p.fit(p.codes.Tensor, p.scales.Tensor, true)
		return block, 0, err
	}
	return p.matchRange(block)
}

// matchRange finds the scales of a range of rows, given the block of the matrix that it is cut from.
func (p pairing) matchRange(block mx.Block) (_ mx.Block, first int, _ error) {
	from, to := p.codes.skipped, p.codes.skipped+p.codes.Rows()
	first = from / block.Rows
	if from%block.Rows != 0 && (to-1)/block.Rows > first {
		return block, 0, fmt.Errorf("%w: the range starts inside a block of %v and runs past it; start on a multiple of %d", lowp.ErrShape, block, block.Rows)
	}
	own, err := p.fit(p.codes.Tensor, p.scales.Tensor, false)
	switch rows, _ := block.ScaleShape(p.codes.Rows(), p.codes.Cols()); {
	case p.scales.ranged:
		p.block = block
		if _, err := p.fit(p.codes.Tensor, p.scales.Tensor, true); err != nil || p.scales.skipped != first {
			return block, 0, fmt.Errorf("%w: in blocks of %v, rows [%d:%d] of all the codes need rows [%d:%d] of all the scales, and the range gives others",
				lowp.ErrShape, block, from, to, first, first+rows)
		}
		return block, 0, nil
	case err == nil && own != block && rows != p.scales.Rows():
		return block, 0, fmt.Errorf("%w: the scales fit all the codes in blocks of %v, and the range alone in blocks of %v; say which with %s", lowp.ErrShape, block, own, p.blockFlag)
	}
	return block, first, nil
}

// fit returns the block under which codes have so many scales. Only a block that
// was named makes it safe to take surplus scales for padding.
func (p pairing) fit(codes, scales tensorio.Tensor, mayBePadded bool) (block mx.Block, err error) {
	if block = p.block; block == (mx.Block{}) {
		if block, err = mx.GuessBlock(codes.Rows(), codes.Cols(), p.typ, scales.Shape(), p.kDown); err != nil {
			return block, fmt.Errorf("%w; %s", err, p.blockAdvice(codes, scales))
		}
	}
	rows, cols := block.ScaleShape(codes.Rows(), codes.Cols())
	exact := scales.Rows() == rows && scales.Cols() == cols || len(scales.Shape()) == 1 && scales.Cols() == rows && cols == 1
	if shape := codes.Shape(); isStack(codes) && block.Rows != mx.Whole && shape[len(shape)-2]%block.Rows != 0 {
		return block, fmt.Errorf("%w: blocks of %v would straddle the matrices of %v; pick one with an index", lowp.ErrShape, block, shape)
	}
	if padded := mayBePadded && isPadded(scales, rows, cols); !exact && !padded {
		return block, fmt.Errorf("%w: %v scales of shape %v do not fit %dx%d codes; blocks of %v would need %dx%d",
			lowp.ErrShape, p.typ, scales.Shape(), codes.Rows(), codes.Cols(), block, rows, cols)
	}
	return block, nil
}

// isPadded reports whether scales start with rows × cols. The surplus rows of a stack would lie between its matrices.
func isPadded(scales tensorio.Tensor, rows, cols int) bool {
	return len(scales.Shape()) != 1 && scales.Cols() >= cols && (scales.Rows() == rows || scales.Rows() > rows && !isStack(scales))
}

// blockAdvice names the usual block under which the scales would be the least padded.
func (p pairing) blockAdvice(codes, scales tensorio.Tensor) string {
	usual := map[lowp.Type]int{lowp.E8M0: mx.FP8.Block().Cols, lowp.E4M3: mx.NVFP4.Block().Cols}[p.typ]
	advice, most := "name any other block with "+p.blockFlag, 0
	for _, block := range []mx.Block{{Rows: 1, Cols: usual}, {Rows: usual, Cols: 1}} {
		if rows, cols := block.ScaleShape(codes.Rows(), codes.Cols()); isPadded(scales, rows, cols) && rows*cols > most {
			advice, most = fmt.Sprintf("if the rest is padding, add %s %v", p.blockFlag, block), rows*cols
		}
	}
	return advice
}

// isStack reports whether a tensor holds several matrices.
func isStack(t tensorio.Tensor) bool {
	shape := t.Shape()
	return len(shape) > 2 && t.Rows() != shape[len(shape)-2]
}
