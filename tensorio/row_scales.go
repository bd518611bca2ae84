package tensorio

import (
	"io"

	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// withRowScales returns the same values in blocks that are one row high.
func (t Tensor) withRowScales() Tensor {
	s, rows := *t.scaling, t.narrow().wholeRows
	s.grid = grid{mx.Block{Rows: 1, Cols: t.Block().Cols}, rows}
	s.scales = repeatedRows{t.scaling.scales, t.scaling.grid, int64(s.scaleType.RowBytes(parallel.Parts(t.width(), t.Block().Cols)))}
	t.scaling = &s
	return t
}

// repeatedRows presents a row of scales for each row of a tensor.
type repeatedRows struct {
	scales   io.ReaderAt
	grid     grid
	rowBytes int64
}

func (r repeatedRows) ReadAt(p []byte, off int64) (done int, err error) {
	for done < len(p) {
		row, at := (off+int64(done))/r.rowBytes, (off+int64(done))%r.rowBytes
		n := int(min(int64(len(p)-done), r.rowBytes-at))
		if err := readFull(r.scales, p[done:done+n], int64(r.grid.scaleRow(int(row)))*r.rowBytes+at); err != nil {
			return done, err
		}
		done += n
	}
	return done, nil
}
