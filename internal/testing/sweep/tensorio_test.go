package sweep

import (
	"os"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/tensorio"
)

func init() {
	receivers = append(receivers, new(tensorio.Mapping))
	neverFail = append(neverFail, "File.Err")
	recipes = append(recipes, []struct {
		recipe    recipe
		functions []any
	}{
		{func(*draw) []any { return fromReader(npyFile) }, list(tensorio.OpenReader)},
		{func(*draw) []any { return append(fromReader(rawFile), lowp.F16, []int{3, 5}) }, list(tensorio.OpenRawReader)},
		{rawOpening, list(tensorio.LoadRawContext)},
		{loading, list(tensorio.LoadContext, tensorio.LoadScaledContext)},
		{saving, list(tensorio.SaveContext)},
		{band, list(tensorio.Tensor.Slice)},
		{func(d *draw) []any { return list(out{&tensorio.Mapping{Operand: usual[lowp.Operand](d)}}) }, list((*tensorio.Mapping).Close)},
		{piece, list(tensorio.Tensor.Piece)},
		{reading, list(tensorio.Tensor.ReadIntoContext)},
		{readingScaled, list(tensorio.Tensor.ReadScaledIntoContext)},
		{decoding, list(tensorio.Tensor.DecodeIntoContext)},
		{gathering, list(tensorio.Tensor.Gather)},
		{writing, list((*tensorio.Writer).WriteContext)},
		{writingPiece, list((*tensorio.Writer).WritePiece)},
		{committing, list((*tensorio.Writer).CommitContext)},
	}...)
}

type fileContent string

func (c fileContent) ReadAt(p []byte, off int64) (int, error) {
	return strings.NewReader(string(c)).ReadAt(p, off)
}

func fromReader(path string) []any {
	data := orZero(os.ReadFile(path))
	return list("-", fileContent(data), int64(len(data)))
}

func piece(d *draw) []any { return list(d.between(0, 1), pick(d, 0, 0, 2, 32), d.between(0, 3)) }

func gathering(d *draw) []any {
	t := d.tensor()
	rows := []int{t.Rows() - 1, 0, t.Rows() / 2}[:d.between(0, 3)]
	return list(t, out{d.shaped(len(rows), t.Cols())}, rows)
}

func writingPiece(d *draw) []any {
	e := d.entry()
	col := maybe(d, e.Shape[1]/2)
	if e.Format != 0 {
		return list(d.create(e), e.Name, 0, col, d.like(e.Format, e.Block, 1, e.Shape[1]-col))
	}
	return list(d.create(e), e.Name, 0, col, d.matrix(e.Type, 1, e.Shape[1]-col))
}
