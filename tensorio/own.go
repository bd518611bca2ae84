package tensorio

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lowp/lowp/internal/files/container"
)

// This file tells the safetensors files that lowp wrote from other programs'. What
// lowp wrote must open in every later lowp, so the rules in refuse.go, which can grow,
// only warn of it. Not all such files have lowp's metadata.

// An author is what a file's bytes tell of who wrote it.
type author uint8

const (
	anotherProgram author = iota
	lowpOrAnother         // the safetensors library would write the same bytes
	lowpItself
)

// author returns lowpItself if every header is byte for byte as lowp lays it
// out, and at least one is as the safetensors library never does.
func (f *File) author() author {
	found := lowpOrAnother
	for _, h := range f.headers {
		parts, metadata := make([]*part, len(h.arrays)), map[string]string{}
		for i, a := range h.arrays {
			parts[i] = a.asPart()
		}
		if maps.Copy(metadata, h.metadata); h.record != "" {
			metadata[recordKey] = h.record
		}
		want, err := layOutSafetensors(parts, metadata)
		if err != nil || h.kind != container.Safetensors {
			return anotherProgram
		}
		if got, err := readRange(h.file, 0, int64(len(want)), ""); err != nil || !bytes.Equal(got, want) {
			return anotherProgram
		}
		// lowp's header is in the order of the names, and the library's in that of the data.
		if h.record != "" || !slices.IsSortedFunc(parts, func(a, b *part) int { return strings.Compare(a.name, b.name) }) {
			found = lowpItself
		}
	}
	return found
}

func (j *joiner) own() bool { return j.author() == lowpItself }

// isLone reports whether a is all that its file has, as in a file from [Save].
// Its name alone is then no reason to take it for a convention's codes.
func (j *joiner) isLone(a *array) bool {
	return len(j.arrays) == 1 && len(j.metadata) == 0 && len(j.carried) == 0 && !j.sharded && j.listed()[a.name] == ""
}

// excuses reports whether t is lowp's own, so that err is no reason to refuse it, and
// then gives a warning instead. A copy of another program's tensor is not lowp's own.
func (j *joiner) excuses(t Tensor, err error) bool {
	if _, copied := j.carried[t.codes.name]; copied || !j.own() {
		return false
	}
	if !j.excused {
		j.excused, j.warnings = true, append(j.warnings, fmt.Sprintf("lowp wrote this file, so it is read as it was written; from another program it would be refused: %v", err))
	}
	return true
}

// withAdvice adds to a refusal the way round it, if the first release may have written the file.
func (j *joiner) withAdvice(err error) error {
	if j.author() != lowpOrAnother {
		return err
	}
	return fmt.Errorf("%w; if lowp wrote the file, the array is all there is to it, and :TYPE after its name or Tensor.As reads it", err)
}

// wouldBeRefused reports whether a file with the given header and parts has a weight that [Open] refuses.
func wouldBeRefused(header []byte, parts []*part) bool {
	if len(parts) == 0 {
		return false
	}
	last := parts[len(parts)-1]
	f, err := OpenReader("", zeroPadded(header), last.offset+last.size)
	return err == nil && f.Err() != nil
}

// zeroPadded is the start of a file whose other bytes are zero.
type zeroPadded []byte

func (z zeroPadded) ReadAt(p []byte, off int64) (int, error) {
	clear(p)
	copy(p, z[min(off, int64(len(z))):])
	return len(p), nil
}
