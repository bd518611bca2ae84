package tensorio

import (
	"io"
	"sync"

	"github.com/lowp/lowp/internal/host"
)

// A view presents stored bytes in another form: reordered, unpacked or decoded.
// Each unit of so many stored bytes gives one unit of the view, whatever the
// others hold, so any part can be had without the rest. With views, the code
// that reads tensors knows one layout only.
type view struct {
	stored   io.ReaderAt
	from, to int // the bytes of a unit, as stored and as presented
	// convert fills dst from as many whole units, of which the first has the given number.
	convert func(dst, src []byte, first int64) error
}

// eachUnit makes a view's convert out of a function of one unit.
func eachUnit(stored io.ReaderAt, from, to int, convert func(dst, src []byte)) view {
	return view{stored, from, to, func(dst, src []byte, _ int64) error {
		for ; len(src) > 0; dst, src = dst[to:], src[from:] {
			convert(dst[:to], src[:from])
		}
		return nil
	}}
}

// viewBatch is the stored bytes that a view converts at a time, within the cache.
const viewBatch = 128 << 10

var viewBuffers = sync.Pool{New: func() any { return new([viewBatch]byte) }}

func (v view) ReadAt(p []byte, off int64) (done int, err error) {
	buffer := viewBuffers.Get().(*[viewBatch]byte)
	defer viewBuffers.Put(buffer)
	src := buffer[:]
	if v.from > len(src) {
		if src, err = host.Make[byte](v.from); err != nil {
			return 0, err
		}
	}
	for done < len(p) {
		first, skip := (off+int64(done))/int64(v.to), int((off+int64(done))%int64(v.to))
		units := min((len(p)-done)/v.to, len(src)/v.from)
		dst, partial := p[done:][:units*v.to], skip > 0 || units == 0
		if partial {
			if dst, err = host.Make[byte](v.to); err != nil {
				return done, err
			}
			units = 1
		}
		if err := readFull(v.stored, src[:units*v.from], first*int64(v.from)); err != nil {
			return done, err
		}
		if err := v.convert(dst, src[:units*v.from], first); err != nil {
			return done, err
		}
		if partial {
			done += copy(p[done:], dst[skip:])
		} else {
			done += len(dst)
		}
	}
	return done, nil
}

// padRows presents one flat run of nibbles, in rows of an odd length, as rows
// that each start on a byte. Two rows end on a byte in both forms.
func padRows(stored io.ReaderAt, cols int) view {
	return eachUnit(stored, cols, cols+1, func(dst, src []byte) {
		clear(dst)
		for from := range 2 * cols {
			to := from + from/cols
			dst[to/2] |= src[from/2] >> (from % 2 * 4) & 0xF << (to % 2 * 4)
		}
	})
}
