package matarg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"golang.org/x/term"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/files/partial"
	"github.com/lowp/lowp/internal/parallel"
)

// A Session is what the arguments of one command share. A pipe can be read only
// once, so the session keeps what came through it for every argument that names it.
type Session struct {
	Stdin   io.Reader
	Warn    func(warnings ...string)
	streams []*stream
}

type sessionKey struct{}

// Context returns the context under which this package's functions use s. Under any
// other they refuse pipes and drop warnings.
func (s *Session) Context(parent context.Context) context.Context {
	return context.WithValue(parent, sessionKey{}, s)
}

// Close closes the pipes and removes their copies.
func (s *Session) Close() {
	for _, st := range s.streams {
		for _, release := range st.release {
			_ = release() // they were only read
		}
	}
}

func warn(ctx context.Context, warnings ...string) {
	if s, ok := ctx.Value(sessionKey{}).(*Session); ok {
		s.Warn(warnings...)
	}
}

// isStream reports whether a path is standard input, a pipe or a device.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return path == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

// A stream is an input that cannot be read at any offset. What has come so far is kept
// in a scratch file, so that a large one takes no memory.
type stream struct {
	id      fs.FileInfo // nil for a standard input that is no file
	source  io.Reader   // nil once it has ended
	spool   *os.File
	content io.ReaderAt
	size    int64
	release []func() error
}

func streamOf(ctx context.Context, path string) (*stream, error) {
	s, ok := ctx.Value(sessionKey{}).(*Session)
	if !ok {
		return nil, fmt.Errorf("%s: %w: not a regular file", path, lowp.ErrOption)
	}
	var stdin, id fs.FileInfo
	if file, ok := s.Stdin.(*os.File); ok {
		stdin, _ = file.Stat() // if it is closed, reading says so
	}
	if id = stdin; path != "-" {
		id, _ = os.Stat(path) // if it has gone, opening says so
	}
	for _, st := range s.streams {
		if st.id == nil && id == nil || os.SameFile(st.id, id) {
			return st, nil
		}
	}
	st := &stream{id: id, source: s.Stdin}
	s.streams = append(s.streams, st)
	if path != "-" && !os.SameFile(id, stdin) {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		st.source, st.release = file, append(st.release, file.Close)
	}
	if err := st.start(); err != nil {
		s.streams = s.streams[:len(s.streams)-1]
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return st, nil
}

func (st *stream) start() error {
	if file, ok := st.source.(*os.File); ok && st.id != nil {
		if term.IsTerminal(int(file.Fd())) {
			return fmt.Errorf("%w: it is a terminal, and a matrix must come from a file or a pipe", lowp.ErrOption)
		}
		if at, err := file.Seek(0, io.SeekCurrent); err == nil && st.id.Mode().IsRegular() { // as with < FILE
			st.size = max(st.id.Size()-at, 0)
			st.source, st.content = nil, io.NewSectionReader(file, at, st.size)
			return nil
		}
	}
	scratch, err := partial.Scratch()
	if err != nil {
		return fmt.Errorf("keeping a copy: %w", err)
	}
	st.spool, st.content, st.release = scratch.File, scratch.File, append(st.release, scratch.Remove)
	return nil
}

// fill reads until the stream has ended or given limit bytes in all.
func (st *stream) fill(ctx context.Context, limit int64) error {
	const step = 4 << 20
	total := limit - st.size
	if limit == math.MaxInt64 {
		total = 0 // unknown
	}
	_, progress := parallel.Begin(ctx, total)
	for st.source != nil && st.size < limit && ctx.Err() == nil {
		n, err := io.CopyN(st.spool, st.source, min(step, limit-st.size))
		st.size += n
		progress.Add(n)
		if errors.Is(err, io.EOF) {
			st.source = nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// rawStream reads a stream that should hold at most size bytes. It stops at the first
// byte too many, since the stream may have no end.
func rawStream(ctx context.Context, path string, size int64) (*stream, error) {
	st, err := streamOf(ctx, path)
	if err != nil {
		return nil, err
	}
	if err := st.fill(ctx, min(size, math.MaxInt64-1)+1); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if st.source != nil {
		return nil, fmt.Errorf("%s: %w: it holds more than the %d bytes that its type and shape take", path, lowp.ErrShape, size)
	}
	return st, nil
}

// headedStream reads a stream that should have a header. Of one that has none, it reads
// only enough to say what it is.
func headedStream(ctx context.Context, path string) (*stream, error) {
	const headSize = 64 << 10
	st, err := streamOf(ctx, path)
	if err != nil {
		return nil, err
	}
	if err = st.fill(ctx, headSize); err == nil {
		if kind, _ := container.Sniff(st.content, st.size); kind != container.Raw {
			err = st.fill(ctx, math.MaxInt64)
		} else if st.size == 0 {
			err = fmt.Errorf("%w: it is empty", io.ErrUnexpectedEOF)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return st, nil
}
