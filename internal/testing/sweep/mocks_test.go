package sweep

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// device is a back end with memory of its own. It checks its arguments and then
// refuses every computation, so that the fallback has all the work to do.
type device struct{ accel.Backend }

var errRefused = &accel.UnsupportedError{Backend: "mock", Reason: "it only stores"}

type deviceMemory struct{ bytes []byte }

func (m *deviceMemory) Size() int { return len(m.bytes) }

// onHost returns the host's view of a matrix that may be on the device.
func onHost(m lowp.Matrix) lowp.Matrix {
	if h, offset := m.Handle(); h != nil && m.Check() == nil {
		return lowp.MatrixOfBytes(m.Type(), m.Rows(), m.Cols(), h.(*deviceMemory).bytes[offset:]).WithStride(m.Stride())
	}
	return m
}

func (device) Alloc(t lowp.Type, rows, cols int) (lowp.Matrix, error) {
	m, err := lowp.NewMatrix(t, rows, cols)
	return lowp.MatrixOn(&deviceMemory{m.Bytes()}, t, rows, cols), err
}

func (device) Release(lowp.Matrix) error { return nil }

func (device) Copy(ctx context.Context, dst, src lowp.Matrix) error {
	return accel.CPU().Copy(ctx, onHost(dst), onHost(src))
}

func (device) Convert(_ context.Context, dst, src lowp.Matrix, mode lowp.Mode, opt cvt.Options) error {
	return cmp.Or[error](cvt.CheckMatrix(dst, src, mode, opt), errRefused)
}

func (device) Quantize(_ context.Context, dst *mx.Matrix, src lowp.Matrix, opt mx.Options) error {
	return cmp.Or[error](mx.CheckQuantize(dst, src, opt), errRefused)
}

func (device) Dequantize(_ context.Context, dst lowp.Matrix, src mx.Matrix, opt mx.DequantizeOptions) error {
	return cmp.Or[error](mx.CheckDequantize(dst, src, opt), errRefused)
}

func (device) Mul(_ context.Context, d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) error {
	return cmp.Or[error](gemm.CheckMul(d, a, b, opt), errRefused)
}

// foreignOperand is an operand that the library does not know.
type foreignOperand struct{}

func (foreignOperand) Rows() int    { return 2 }
func (foreignOperand) Cols() int    { return 2 }
func (foreignOperand) Check() error { return nil }

// reader is an io.Reader whose text can be shown and spoiled.
type reader struct {
	Text string
	done int
}

func (r *reader) Read(p []byte) (int, error) {
	n := copy(p, r.Text[r.done:])
	if r.done += n; r.done == len(r.Text) {
		return n, io.EOF
	}
	return n, nil
}

// state is a fmt.State that discards its output.
type state struct {
	Wide, Precise int
	Flags         string
}

func (*state) Write(p []byte) (int, error) { return len(p), nil }
func (s *state) Width() (int, bool)        { return s.Wide, s.Wide > 2 }
func (s *state) Precision() (int, bool)    { return s.Precise, s.Precise%2 == 0 }
func (s *state) Flag(c int) bool           { return strings.ContainsRune(s.Flags, rune(c)) }

// silent is a test whose failures do not matter.
type silent struct{}

func (silent) Helper()               {}
func (silent) Errorf(string, ...any) {}
