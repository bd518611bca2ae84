package accel_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/acceltest"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

func TestCPU(t *testing.T) { acceltest.Run(t, accel.CPU(), acceltest.Options{}) }

func TestCPUThoroughly(t *testing.T) {
	prop.Long(t)
	acceltest.Run(t, accel.CPU(), acceltest.Options{Thorough: true})
}

// storage is a back end that has memory of its own and refuses to compute.
type storage struct {
	accel.Backend
	live sync.Map // of *memory
}

type memory struct{ host lowp.Matrix }

func (m *memory) Size() int { return len(m.host.Bytes()) }

func (s *storage) Alloc(t lowp.Type, rows, cols int) (lowp.Matrix, error) {
	host, err := lowp.NewMatrix(t, rows, cols)
	if err != nil {
		return lowp.Matrix{}, err
	}
	m := &memory{host}
	s.live.Store(m, true)
	return lowp.MatrixOn(m, t, rows, cols), nil
}

func (s *storage) Release(m lowp.Matrix) error {
	if h, _ := m.Handle(); h != nil && !s.live.CompareAndDelete(h, true) {
		return accel.ErrReleased
	}
	return nil
}

func (s *storage) Copy(ctx context.Context, dst, src lowp.Matrix) error {
	onHost := func(m lowp.Matrix) lowp.Matrix {
		h, offset := m.Handle()
		if own, ok := h.(*memory); ok {
			return lowp.MatrixOfBytes(m.Type(), m.Rows(), m.Cols(), own.host.Bytes()[offset:]).WithStride(m.Stride())
		}
		return m
	}
	return s.Backend.Copy(ctx, onHost(dst), onHost(src))
}

func (s *storage) Supports(r accel.Request) error {
	return &accel.UnsupportedError{Backend: "storage", Request: r, Reason: "it only stores"}
}

func (s *storage) refuse(op accel.Op, invalid error) error {
	if invalid != nil {
		return invalid
	}
	return s.Supports(accel.Request{Op: op})
}

func (s *storage) Convert(_ context.Context, dst, src lowp.Matrix, mode lowp.Mode, opt cvt.Options) error {
	return s.refuse(accel.OpConvert, cvt.CheckMatrix(dst, src, mode, opt))
}

func (s *storage) Quantize(_ context.Context, dst *mx.Matrix, src lowp.Matrix, opt mx.Options) error {
	return s.refuse(accel.OpQuantize, mx.CheckQuantize(dst, src, opt))
}

func (s *storage) Dequantize(_ context.Context, dst lowp.Matrix, src mx.Matrix, opt mx.DequantizeOptions) error {
	return s.refuse(accel.OpDequantize, mx.CheckDequantize(dst, src, opt))
}

func (s *storage) Mul(_ context.Context, d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) error {
	return s.refuse(accel.OpMul, gemm.CheckMul(d, a, b, opt))
}

func TestFallback(t *testing.T) {
	s := &storage{Backend: accel.CPU()}
	var seen sync.Map
	acceltest.Run(t, accel.WithFallback(s, func(e *accel.UnsupportedError) { seen.Store(e.Request.Op, true) }), acceltest.Options{})
	for op := accel.OpConvert; op <= accel.OpMul; op++ {
		if _, ok := seen.Load(op); !ok {
			t.Errorf("no fallback of %v was reported", op)
		}
	}
	for m := range s.live.Range {
		t.Errorf("%v was never released", m.(*memory).host)
	}
}

func TestUnsupportedError(t *testing.T) {
	err := new(storage).Supports(accel.Request{Op: accel.OpMul})
	if want := "storage: mul: unsupported operation: it only stores"; !errors.Is(err, lowp.ErrUnsupported) || err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
}

func TestFailedUploadKeepsNothing(t *testing.T) {
	s := &storage{Backend: accel.CPU()}
	q, err := mx.New(mx.FP4, 2, 64, mx.Block{})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := accel.Upload(ctx, s, q); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled upload gives %v", err)
	}
	if _, err := accel.Upload[lowp.Operand](t.Context(), s, nil); !errors.Is(err, lowp.ErrType) {
		t.Errorf("uploading nil gives %v", err)
	}
	for m := range s.live.Range {
		t.Errorf("%v was never released", m.(*memory).host)
	}
}

func TestReleaseFollowsPointers(t *testing.T) {
	s := &storage{Backend: accel.CPU()}
	q, err := mx.New(mx.FP4, 2, 64, mx.Block{})
	if err != nil {
		t.Fatal(err)
	}
	plain, plainErr := accel.Upload(t.Context(), s, q.Codes())
	q, err = accel.Upload(t.Context(), s, q)
	if err := errors.Join(plainErr, err, accel.Release(s, &q, &plain, (*mx.Matrix)(nil))); err != nil {
		t.Fatal(err)
	}
	for m := range s.live.Range {
		t.Errorf("%v was never released", m.(*memory).host)
	}
}

func TestNilBackend(t *testing.T) {
	m := lowp.MatrixOf(1, 1, []float32{1})
	_, up := accel.Upload(t.Context(), nil, m)
	_, down := accel.Download(t.Context(), nil, m)
	for i, err := range []error{up, down, accel.Release(nil, m)} {
		if !errors.Is(err, lowp.ErrOption) {
			t.Errorf("call %d gives %v", i, err)
		}
	}
	if b := accel.WithFallback(nil, nil); b != accel.CPU() {
		t.Errorf("falling back from nothing gives %T", b)
	}
}

func TestFallbackKeepsGroupedProducts(t *testing.T) {
	s, refusals := &storage{Backend: accel.CPU()}, 0
	upload := func(m lowp.Matrix) lowp.Matrix {
		m, err := accel.Upload(t.Context(), s, m)
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	d, a := upload(lowp.MatrixOf(3, 1, []float32{7, 7, 7})), upload(lowp.MatrixOf(3, 1, []float32{1, 2, 3}))
	b := []lowp.Operand{upload(lowp.MatrixOf(1, 1, []float32{10})), lowp.MatrixOf(1, 1, []float32{100})}
	groups := gemm.Groups{Counts: upload(lowp.MatrixOf(1, 2, []int32{1, 1})), Align: 2}
	grouper := accel.WithFallback(s, func(*accel.UnsupportedError) { refusals++ }).(accel.Grouper)
	got := make([]float32, 3)
	err := errors.Join(grouper.MulGrouped(t.Context(), d, a, b, groups, gemm.Options{}), s.Copy(t.Context(), lowp.MatrixOf(3, 1, got), d))
	if err != nil || refusals != 1 || [3]float32(got) != [3]float32{10, 7, 300} {
		t.Errorf("got %v after %d refusals: %v", got, refusals, err)
	}
}

// opaque is an operand in a back end's own order.
type opaque struct {
	lowp.Matrix
	releases int
}

func (o *opaque) Encoding() accel.Encoding { return accel.Encoding{Type: lowp.E4M3} }

func (o *opaque) Release() error { o.releases++; return nil }

// preparer makes opaque operands, and refuses to multiply.
type preparer struct{ storage }

func (p *preparer) Prepare(_ context.Context, w lowp.Operand, _ gemm.Options) (lowp.Operand, error) {
	return &opaque{Matrix: w.(lowp.Matrix)}, nil
}

func (p *preparer) Mul(context.Context, lowp.Matrix, lowp.Operand, lowp.Operand, gemm.Options) error {
	return p.refuse(accel.OpMul, nil)
}

func TestPreparedStaysWithItsBackend(t *testing.T) {
	b, x := &preparer{storage{Backend: accel.CPU()}}, lowp.MatrixOf(1, 1, []float32{3})
	w, err := accel.Prepare(t.Context(), b, x, gemm.Options{})
	if err != nil || accel.EncodingOf(w).Type != lowp.E4M3 {
		t.Fatalf("got %+v, %v", accel.EncodingOf(w), err)
	}
	err = accel.WithFallback(b, nil).Mul(t.Context(), lowp.MatrixOf(1, 1, []float32{0}), x, w, gemm.Options{})
	if refusal, ok := errors.AsType[*accel.UnsupportedError](err); !ok || refusal.Backend != "storage" {
		t.Errorf("a product that cannot fall back gives %v, not the back end's refusal", err)
	}
	if err := accel.Release(b, w); err != nil || w.(*opaque).releases != 1 {
		t.Errorf("released %d times: %v", w.(*opaque).releases, err)
	}
}
