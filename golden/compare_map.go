package golden

import (
	"context"
	"image"
	"image/color"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
)

// The shades of an error map, from the best to the worst.
const (
	shadeIdentical = iota
	shadeInside
	shadeLoose
	shadeWrong
	shadeNonFinite
)

// mapPalette gets darker as it gets worse, so it reads without colour vision too.
var mapPalette = color.Palette{
	shadeIdentical: color.RGBA{0xF5, 0xF5, 0xF5, 0xFF},
	shadeInside:    color.RGBA{0xA6, 0xD4, 0xF2, 0xFF},
	shadeLoose:     color.RGBA{0xE6, 0x9F, 0x00, 0xFF},
	shadeWrong:     color.RGBA{0xC0, 0x1C, 0x28, 0xFF},
	shadeNonFinite: color.RGBA{0x00, 0x00, 0x00, 0xFF},
}

// ErrorMap draws what [Compare] finds, with row 0 at the top. An element is
// white if identical, blue if inside the tolerance, amber if outside but not
// fatal by itself, red if it fails, and black if it fails with a NaN or an
// infinity.
//
// Small matrices are magnified. No side exceeds 1024 pixels: beyond that a
// pixel shows the worst of its elements, so a single fault never disappears.
func ErrorMap(got, want lowp.Matrix, opt CompareOptions) (image.Image, error) {
	return ErrorMapContext(context.Background(), got, want, opt)
}

// ErrorMapContext is [ErrorMap], which returns ctx's error soon after it is cancelled.
func ErrorMapContext(ctx context.Context, got, want lowp.Matrix, opt CompareOptions) (image.Image, error) {
	const maxSide, maxZoom = 1024, 16
	c, err := newComparison(ctx, got, want, opt)
	if err != nil {
		return nil, err
	}
	rows, cols := max(c.rows, 1), max(c.cols, 1) // PNG has no empty images
	rowsPerCell, colsPerCell := (rows-1)/maxSide+1, (cols-1)/maxSide+1
	height, width := (rows-1)/rowsPerCell+1, (cols-1)/colsPerCell+1
	cells := make([]uint8, height*width)
	// Each task owns whole cells.
	err = parallel.Rectangles(ctx, workers(), c.rows, c.cols, rowsPerCell, colsPerCell*max(chunkElements/rowsPerCell/colsPerCell, 1), func(_ int, r parallel.Rectangle) {
		for p := range c.differences(r) {
			verdict, _ := c.rule.judge(p)
			shade := shadeInside + uint8(verdict)
			if verdict == wrong && p.nonFinite {
				shade = shadeNonFinite
			}
			cell := &cells[p.Row/rowsPerCell*width+p.Col/colsPerCell]
			*cell = max(*cell, shade)
		}
	})
	if err != nil {
		return nil, err
	}
	zoom := min(maxSide/max(height, width), maxZoom)
	zoomY, zoomX := max(zoom, maxZoom/height), max(zoom, maxZoom/width) // a long row is still a visible strip
	picture := image.NewPaletted(image.Rect(0, 0, width*zoomX, height*zoomY), slices.Clone(mapPalette))
	for i := range picture.Pix {
		picture.Pix[i] = cells[i/picture.Stride/zoomY*width+i%picture.Stride/zoomX]
	}
	return picture, nil
}
