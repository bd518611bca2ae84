package tensorio

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

// parseNPZ reads the headers of a zip of .npy files.
func parseNPZ(r *io.SectionReader) (*header, error) {
	archive, err := zip.NewReader(r, r.Size())
	if err != nil {
		return nil, malformed("truncated or not a .npz file: %w", err)
	}
	if len(archive.File) > maxTensors {
		return nil, malformed("%d members; the limit is %d", len(archive.File), maxTensors)
	}
	h, cache := &header{kind: container.NPZ}, &chunkCache{}
	for _, file := range archive.File {
		const maxRatio = 1032 // the most that deflate can compress
		if file.CompressedSize64 > uint64(r.Size()) || file.UncompressedSize64/maxRatio > file.CompressedSize64 {
			return nil, malformed("member %q claims %d bytes, which the file cannot hold", file.Name, file.UncompressedSize64)
		}
		a, err := parseMember(r, file, cache)
		if errors.Is(err, lowp.ErrUnsupported) { // strings, objects or records, which need not keep the numbers from being read
			a, err = &array{dtype: "other", refusal: err}, nil
		}
		if err != nil {
			return nil, fmt.Errorf("member %q: %w", file.Name, err)
		}
		a.name = strings.TrimSuffix(file.Name, ".npy")
		h.arrays = append(h.arrays, a)
	}
	return h, nil
}

func parseMember(archive io.ReaderAt, file *zip.File, cache *chunkCache) (*array, error) {
	size := int64(file.UncompressedSize64)
	var data io.ReaderAt = &deflatedMember{file: file, cache: cache}
	if file.Method == zip.Store {
		offset, err := file.DataOffset()
		if err != nil {
			return nil, malformed("%w", err)
		}
		data = storedMember{io.NewSectionReader(archive, offset, size), sync.OnceValue(func() error { return checkSum(file) })}
	}
	return parseArray(io.NewSectionReader(memberStart{file}, 0, size), data)
}

// memberStart reads a header by unpacking no more than that, and keeps nothing.
type memberStart struct{ file *zip.File }

func (m memberStart) ReadAt(p []byte, off int64) (int, error) {
	r, err := m.file.Open()
	if err != nil {
		return 0, malformed("%w", err)
	}
	_, errSkip := io.CopyN(io.Discard, r, off)
	_, err = io.ReadFull(r, p)
	if err = cmp.Or(errSkip, err, r.Close()); err != nil {
		return 0, malformed("%w", err)
	}
	return len(p), nil
}

// A storedMember is read in place, once its checksum has been found right.
type storedMember struct {
	data  io.ReaderAt
	check func() error
}

func (m storedMember) ReadAt(p []byte, off int64) (int, error) {
	if err := m.check(); err != nil {
		return 0, err
	}
	return m.data.ReadAt(p, off)
}

func checkSum(file *zip.File) error {
	r, err := file.Open()
	if err == nil {
		_, err = io.Copy(io.Discard, r)
		err = errors.Join(err, r.Close())
	}
	if err != nil {
		return malformed("%w", err)
	}
	return nil
}

// Deflate can only be read from the start. Workers ask for their bands in about
// that order, so the latest chunks are kept, and only a step further back than
// those starts again.
const (
	chunkBytes = 1 << 20
	keptChunks = 40
)

// A deflatedMember gives access at any offset to a compressed member.
type deflatedMember struct {
	file  *zip.File
	cache *chunkCache

	mu     sync.Mutex
	stream io.ReadCloser // nil before the first chunk and after the last
	next   int64         // the chunk that the stream gives next
	spare  []byte        // the memory for it
}

func (m *deflatedMember) ReadAt(p []byte, off int64) (done int, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for done < len(p) {
		at := off + int64(done)
		if at >= int64(m.file.UncompressedSize64) {
			return done, io.EOF
		}
		n := m.cache.read(p[done:], m, at)
		if done += n; n > 0 {
			continue
		}
		if err := m.inflateTowards(at / chunkBytes); err != nil {
			m.stream = nil
			return done, malformed("%w", err)
		}
	}
	return done, nil
}

// inflateTowards puts into the cache the next chunk on the way to the given one.
func (m *deflatedMember) inflateTowards(index int64) (err error) {
	if m.stream == nil || m.next > index {
		if m.stream, err = m.file.Open(); err != nil {
			return err
		}
		m.next = 0
	}
	left := int64(m.file.UncompressedSize64) - m.next*chunkBytes
	n := int(min(left, chunkBytes))
	if cap(m.spare) < n { // not slices.Grow, which allocates twice under the race detector
		m.spare = make([]byte, n)
	}
	data := m.spare[:n]
	if _, err := io.ReadFull(m.stream, data); err != nil {
		return err
	}
	last := left <= chunkBytes
	if last { // reading past the end tests the checksum
		if _, err := io.Copy(io.Discard, m.stream); err != nil {
			return err
		}
	}
	m.spare = m.cache.put(chunk{m, m.next, data})
	if m.next++; last {
		err = m.stream.Close()
		m.stream, m.spare = nil, nil
	}
	return err
}

type chunk struct {
	member *deflatedMember
	index  int64
	data   []byte
}

// A chunkCache serves all the members of an archive, so that their number does
// not multiply its memory.
type chunkCache struct {
	mu     sync.Mutex
	chunks []chunk // the oldest first
}

// read copies from a member's offset up to the end of that chunk, if it is there.
func (c *chunkCache) read(p []byte, m *deflatedMember, off int64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, kept := range c.chunks {
		if kept.member == m && kept.index == off/chunkBytes {
			return copy(p, kept.data[off%chunkBytes:])
		}
	}
	return 0
}

// put keeps a chunk, and returns the memory of the one that it displaces, if any.
func (c *chunkCache) put(latest chunk) (spare []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.chunks) == keptChunks {
		spare, c.chunks = c.chunks[0].data, slices.Delete(c.chunks, 0, 1)
	}
	c.chunks = append(c.chunks, latest)
	return spare
}
