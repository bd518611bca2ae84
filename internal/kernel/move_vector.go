package kernel

import "github.com/lowp/lowp/internal/format/native"

//go:generate go run -C gen ./core move

// MoveFence makes streamed writes visible to other goroutines in the usual way.
func MoveFence() {
	if Has(AVX2) {
		storeFence()
	}
}

// A block of moveTransposedVector is read in the second-level cache while the
// next one arrives. Its rows are as long as a page, which is as far as memory
// streams; and each page of dst that it visits gets moveBlockRows lines.
const (
	moveBlockRows  = 32
	moveBlockBytes = 4096
	moveLine       = 64 // a cache line
)

// lineAligned reports whether r's rows start on cache lines. Streaming to part of
// a line is far slower than an ordinary write.
func (r Rows) lineAligned() bool { return (native.Address(r.Data)|uintptr(r.Pitch))%moveLine == 0 }

// moveTransposedVector takes elements of 32 or 64 bytes, in strips a cache line
// wide, and returns how many rows and columns it has done.
func moveTransposedVector(dst, src Rows, rows, cols, size int, stream bool) (doneRows, doneCols int) {
	if !Has(AVX2) || size != 32 && size != 64 {
		return 0, 0
	}
	perLine := moveLine / size
	rows, cols = rows&-perLine, cols&-perLine
	if cols == 0 {
		return 0, 0
	}
	stream = stream && dst.lineAligned()
	// Blocks of equal width let each prefetch all of the next.
	width := cols * size
	blocks := (width + moveBlockBytes - 1) / moveBlockBytes
	blockWidth := ((width-1)/blocks/moveLine + 1) * moveLine
	for row := 0; row < rows; row += moveBlockRows {
		height := min(moveBlockRows, rows-row)
		d, s := row*size, row*src.Pitch
		for start := 0; start < width; start += blockWidth {
			end := min(start+blockWidth, width)
			aheadRow, aheadCol := end, 0
			if end == width {
				aheadRow = height * src.Pitch
			}
			for col := start; col < end; col += moveLine {
				moveStrip(&dst.Data[d], &src.Data[s+col], dst.Pitch, src.Pitch, height, aheadRow+aheadCol-col, size, stream)
				d += perLine * dst.Pitch
				for aheadCol += height * moveLine; aheadCol >= blockWidth; aheadCol -= blockWidth {
					aheadRow += src.Pitch
				}
			}
		}
	}
	return rows, cols
}

func moveStrip(dst, src *byte, dstPitch, srcPitch, rows, ahead, size int, stream bool) {
	switch {
	case size == 32 && stream:
		streamLinePairsAVX2(dst, src, dstPitch, srcPitch, rows, ahead)
	case size == 32:
		moveLinePairsAVX2(dst, src, dstPitch, srcPitch, rows, ahead)
	case stream:
		streamRunsAVX2(dst, src, size, srcPitch, rows, ahead, moveLine, size)
	default:
		moveRunsAVX2(dst, src, size, srcPitch, rows, ahead, moveLine, size)
	}
}

var transposeStrips = [...]func(dst, src *byte, dstPitch, srcPitch, rows, ahead int){
	1: transposeStrip8AVX2, 2: transposeStrip16AVX2, 4: transposeStrip32AVX2, 8: transposeStrip64AVX2,
}

// moveTile is [MoveTile] for elements of size bytes.
func moveTile(dst, src Rows, rows, cols, size int, ahead Rows) {
	dst, src = dst.holding(cols, rows*size), src.holding(rows, cols*size)
	if !Has(AVX2) {
		moveTransposedGo(dst, src, rows, cols, size)
		return
	}
	const strip = 16 // bytes; TileRows of them are one row of ahead
	next, perStrip := 0, strip/size
	for row := 0; row < rows; row += TileRows {
		for col := 0; col < cols; col += perStrip {
			from, distance := src.from(row, col*size).Data, 0
			if next < len(ahead.Data) {
				distance = int(native.Address(ahead.Data[next:]) - native.Address(from))
				next += ahead.Pitch
			}
			transposeStrips[size](&dst.from(col, row*size).Data[0], &from[0], dst.Pitch, src.Pitch, min(TileRows, rows-row), distance)
		}
	}
}
