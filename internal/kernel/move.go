package kernel

// Rows is memory whose rows start Pitch bytes apart.
type Rows struct {
	Data  []byte
	Pitch int
}

// from returns r from the given row and byte on.
func (r Rows) from(row, col int) Rows { return Rows{r.Data[row*r.Pitch+col:], r.Pitch} }

// holding returns r cut to the given rows of width bytes. It is the bounds
// check for the assembly that follows it.
func (r Rows) holding(rows, width int) Rows {
	return Rows{r.Data[: (rows-1)*r.Pitch+width : len(r.Data)], r.Pitch}
}

// MoveRows copies rows of width bytes; there must be at least one byte. With
// stream it may write past the caches, and [MoveFence] must follow.
func MoveRows(dst, src Rows, rows, width int, stream bool) {
	dst, src = dst.holding(rows, width), src.holding(rows, width)
	switch {
	case !Has(AVX2) || width%moveLine != 0 || width > moveBlockBytes:
		moveRowsGo(dst, src, rows, width)
	case stream && dst.lineAligned():
		streamRunsAVX2(&dst.Data[0], &src.Data[0], dst.Pitch, src.Pitch, rows, 0, 0, width)
	default:
		moveRunsAVX2(&dst.Data[0], &src.Data[0], dst.Pitch, src.Pitch, rows, 0, 0, width)
	}
}

func moveRowsGo(dst, src Rows, rows, width int) {
	d, s := dst.Data, src.Data
	// A call of copy would cost several times more than a short row does.
	switch width {
	case 1:
		for i := range rows {
			d[i*dst.Pitch] = s[i*src.Pitch]
		}
	case 2:
		for i := range rows {
			*(*[2]byte)(d[i*dst.Pitch:]) = [2]byte(s[i*src.Pitch:])
		}
	case 4:
		for i := range rows {
			*(*[4]byte)(d[i*dst.Pitch:]) = [4]byte(s[i*src.Pitch:])
		}
	case 8:
		for i := range rows {
			*(*[8]byte)(d[i*dst.Pitch:]) = [8]byte(s[i*src.Pitch:])
		}
	case 16:
		for i := range rows {
			*(*[16]byte)(d[i*dst.Pitch:]) = [16]byte(s[i*src.Pitch:])
		}
	default:
		for i := range rows {
			copy(d[i*dst.Pitch:][:width], s[i*src.Pitch:])
		}
	}
}

// MoveTransposed writes to dst the transpose of src, which has rows × cols
// elements of size bytes, and at least one. Stream is as for [MoveRows].
func MoveTransposed(dst, src Rows, rows, cols, size int, stream bool) {
	doneRows, doneCols := moveTransposedVector(dst.holding(cols, rows*size), src.holding(rows, cols*size), rows, cols, size, stream)
	if doneCols < cols && doneRows > 0 {
		moveTransposedGo(dst.from(doneCols, 0), src.from(0, doneCols*size), doneRows, cols-doneCols, size)
	}
	if doneRows < rows {
		moveTransposedGo(dst.from(0, doneRows*size), src.from(doneRows, 0), rows-doneRows, cols, size)
	}
}

// moveTransposedGo works in squares small enough for the cache, and loops
// innermost along a square's longer side.
func moveTransposedGo(dst, src Rows, rows, cols, size int) {
	const side = 64
	for row := 0; row < rows; row += side {
		for col := 0; col < cols; col += side {
			d, s := dst.from(col, row*size), src.from(row, col*size)
			height, width := min(side, rows-row), min(side, cols-col)
			if height >= width {
				for j := range width {
					moveRowsGo(Rows{d.Data[j*d.Pitch:], size}, s.from(0, j*size), height, size)
				}
				continue
			}
			for i := range height {
				moveRowsGo(d.from(0, i*size), Rows{s.Data[i*s.Pitch:], size}, width, size)
			}
		}
	}
}

// TileRows is the number of rows that [MoveTile] takes at a time; of nibbles it
// takes twice as many.
const TileRows = 64

// MoveTile transposes rows × cols elements of 4 to 64 bits between two scratch
// buffers, and may destroy src. It needs no code for edges, because both must
// have room for the shape rounded up to whole 32 bytes each way. Meanwhile it
// brings the first 1024 bytes of each row of ahead towards the cache.
func MoveTile(dst, src Rows, rows, cols, bits int, ahead Rows) {
	side := 256 / bits
	rows, cols = (rows+side-1)/side*side, (cols+side-1)/side*side
	if bits > 4 {
		moveTile(dst, src, rows, cols, bits/8, ahead)
		return
	}
	// Once each 2×2 square of nibbles is transposed, the even rows' bytes hold
	// the even columns, and the odd rows' the odd ones.
	for row := 0; row < rows; row += 2 {
		if a, b := src.from(row, 0).Data[:cols/2], src.from(row+1, 0).Data[:cols/2]; Has(AVX2) {
			swapNibblesAVX2(&a[0], &b[0], len(a))
		} else {
			swapNibblesGo(a, b)
		}
	}
	for parity := range 2 {
		alternate := func(r Rows) Rows { return Rows{r.Data[min(parity*r.Pitch, len(r.Data)):], 2 * r.Pitch} }
		moveTile(alternate(dst), alternate(src), rows/2, cols/2, 1, alternate(ahead))
	}
}

// swapNibblesGo exchanges the high nibbles of a with the low nibbles of b.
func swapNibblesGo(a, b []byte) {
	for i := range a {
		a[i], b[i] = a[i]&0x0F|b[i]<<4, a[i]>>4|b[i]&0xF0
	}
}
