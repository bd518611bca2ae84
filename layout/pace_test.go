package layout_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/layout"
)

// wideMatrix is long enough to be moved in three parts.
func wideMatrix() lowp.Matrix {
	const rows, cols = 2, 1<<18 + 64
	data := make([]byte, rows*cols)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return lowp.MatrixOf(rows, cols, data)
}

func TestMovesInParts(t *testing.T) {
	src := wideMatrix()
	for _, order := range []layout.Order{layout.NZ, layout.DN, layout.ZN} {
		l, _ := layout.New(order, lowp.U8, src.Rows(), src.Cols(), layout.Options{})
		image, err := l.Pack(src)
		if err != nil {
			t.Fatal(err)
		}
		for i := 0; i < len(src.Bytes()); i += 61 {
			if at, _ := l.Offset(i/src.Cols(), i%src.Cols()); image.Bytes()[at] != src.Bytes()[i] {
				t.Fatalf("%v misplaces element %d", l, i)
			}
		}
		if back, err := l.Unpack(image); err != nil || !bytes.Equal(back.Bytes(), src.Bytes()) {
			t.Errorf("%v does not come back: %v", l, err)
		}
	}
}

func TestCancelling(t *testing.T) {
	src := wideMatrix()
	nd, _ := layout.New(layout.ND, lowp.U8, src.Rows(), src.Cols(), layout.Options{})
	dn, _ := layout.New(layout.DN, lowp.U8, src.Rows(), src.Cols(), layout.Options{})
	for name, move := range map[string]func(ctx context.Context, dst, src lowp.Matrix) error{
		"pack": dn.PackIntoContext, "unpack": nd.UnpackIntoContext,
		"convert": func(ctx context.Context, dst, src lowp.Matrix) error {
			return layout.ConvertIntoContext(ctx, dst, dn, src, nd)
		},
		"swizzle":   layout.Swizzle{}.PackIntoContext,
		"unswizzle": layout.Swizzle{}.UnpackIntoContext,
		"pad":       layout.Padding{}.PackIntoContext,
		"unpad":     layout.Padding{}.UnpackIntoContext,
	} {
		ctx, cancel := context.WithCancel(t.Context())
		dst, _ := lowp.NewMatrix(lowp.U8, src.Rows(), src.Cols())
		err := move(parallel.Watch(ctx, func(_, _ int64) { cancel() }), dst, src)
		if last := dst.Bytes()[len(dst.Bytes())-8:]; !errors.Is(err, context.Canceled) || !bytes.Equal(last, make([]byte, 8)) {
			t.Errorf("%s gave %v, and ends in %x", name, err, last)
		}
		cancel()
	}
}

func TestImageCannotEndInsideAByte(t *testing.T) {
	memory := []byte{0x77, 0x77}
	l, _ := layout.New(layout.ND, lowp.E2M1x2, 1, 3, layout.Options{})
	view := lowp.MatrixOfBytes(lowp.E2M1x2, 1, 4, memory).Sub(0, 0, 1, 3)
	err := l.PackInto(view, lowp.MatrixOfBytes(lowp.E2M1x2, 1, 3, []byte{0x11, 0x01}))
	if !errors.Is(err, lowp.ErrShape) || !bytes.Equal(memory, []byte{0x77, 0x77}) {
		t.Errorf("got %x and %v", memory, err)
	}
}
