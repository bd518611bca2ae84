package tensorio

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/lowp/lowp"
)

// parseNPZ reads the headers of a zip of .npy files.
func parseNPZ(r *io.SectionReader) ([]*array, error) {
	archive, err := zip.NewReader(r, r.Size())
	if err != nil {
		return nil, malformed("truncated or not a .npz file: %w", err)
	}
	if len(archive.File) > maxTensors {
		return nil, malformed("%d members; the limit is %d", len(archive.File), maxTensors)
	}
	var arrays []*array
	for _, member := range archive.File {
		const maxRatio = 1032 // the most that deflate can compress
		if member.CompressedSize64 > uint64(r.Size()) || member.UncompressedSize64/maxRatio > member.CompressedSize64 {
			return nil, malformed("member %q claims %d bytes, which the file cannot hold", member.Name, member.UncompressedSize64)
		}
		a, err := parseNPY(io.NewSectionReader(zipMember{member, inMemory(func() ([]byte, error) {
			return inflate(member, math.MaxInt64)
		})}, 0, int64(member.UncompressedSize64)))
		if errors.Is(err, lowp.ErrUnsupported) { // strings, objects or records, which need not keep the numbers from being read
			a, err = &array{dtype: "other", refusal: err}, nil
		}
		if err != nil {
			return nil, fmt.Errorf("member %q: %w", member.Name, err)
		}
		a.name = strings.TrimSuffix(member.Name, ".npy")
		arrays = append(arrays, a)
	}
	return arrays, nil
}

// A zipMember inflates only the start of a member to read its header, and all
// of it, once, to read anything further.
type zipMember struct {
	file  *zip.File
	whole io.ReaderAt
}

func (z zipMember) ReadAt(p []byte, off int64) (int, error) {
	if off > 12 {
		return z.whole.ReadAt(p, off)
	}
	return inMemory(func() ([]byte, error) { return inflate(z.file, off+int64(len(p))) }).ReadAt(p, off)
}

func inflate(member *zip.File, limit int64) ([]byte, error) {
	r, err := member.Open()
	if err != nil {
		return nil, malformed("%w", err)
	}
	data, err := io.ReadAll(io.LimitReader(r, limit))
	if err = errors.Join(err, r.Close()); err != nil {
		return nil, malformed("%w", err)
	}
	return data, nil
}
