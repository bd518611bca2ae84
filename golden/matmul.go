package golden

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// Matmul is a test case for D = alpha·A·B + beta·C + bias, where A is M × K and
// B is K × N. The same Matmul gives the same bits on every machine. How the
// operands are stored, transposed or tiled, does not change their values.
type Matmul struct {
	// Name is the case's folder in [WriteMatmuls].
	Name string `json:"name,omitempty"`

	M    int           `json:"m"`
	N    int           `json:"n"`
	K    int           `json:"k"`
	A    MatmulOperand `json:"a"`
	B    MatmulOperand `json:"b"`
	Seed uint64        `json:"seed,string"` // a JSON number loses bits in many readers

	// PadK extends K in the files of A, B and their scales with zero bits, to a
	// multiple of this.
	PadK int `json:"pad_k"`

	// Alpha is 1 if nil. Unless Beta is zero the case has a C, in D's type and
	// layout. A bias is float32.
	Alpha *float32 `json:"alpha"`
	Beta  float32  `json:"beta"`
	Bias  bool     `json:"bias"`
	// CFill draws C and the bias. If it is zero and A's fill is integer, so is theirs.
	CFill Fill `json:"c_fill"`

	// Accumulate is [gemm.Exact], which nil stands for, or a [gemm.Chip]. The
	// others give bits that depend on the machine, and are refused.
	Accumulate gemm.Accumulation `json:"accumulate,omitempty"`
	Epilogue   gemm.Epilogue     `json:"epilogue"`

	// OutType is D's type, F32 if zero. Rounding and Saturate are as in [lowp.Mode].
	OutType   lowp.Type     `json:"out_type,omitzero"`
	OutLayout layout.Order  `json:"out_layout"`
	Rounding  lowp.Rounding `json:"rounding"`
	Saturate  bool          `json:"saturate"`
}

// maxElements is the most that one matrix of a case may have, padding included.
const maxElements = 1 << 30

// UnmarshalJSON reads the fields as usual, and Accumulate by its name.
func (m *Matmul) UnmarshalJSON(data []byte) error {
	type fields Matmul // without this method
	wire := struct {
		*fields
		Accumulate *string `json:"accumulate"`
	}{fields: (*fields)(m)}
	err := json.Unmarshal(data, &wire)
	if err == nil && wire.Accumulate != nil {
		m.Accumulate, err = gemm.ParseAccumulation(*wire.Accumulate)
	}
	return err
}

// resolved checks m and fills in its defaults, for the manifest to record.
func (m Matmul) resolved() (Matmul, error) {
	m.Accumulate = cmp.Or[gemm.Accumulation](m.Accumulate, gemm.Exact)
	if _, isChip := m.Accumulate.(gemm.Chip); !isChip && m.Accumulate != gemm.Exact {
		return m, fmt.Errorf("%w: a golden needs exact or a chip: the bits of %v differ between machines", lowp.ErrOption, m.Accumulate)
	}
	alpha := *cmp.Or(m.Alpha, new(float32(1)))
	m.Alpha, m.OutType = &alpha, cmp.Or(m.OutType, lowp.F32).Unpacked()
	switch {
	case min(m.M, m.N, m.K, m.PadK) < 0 || max(m.M, m.N, m.K, m.PadK) > maxElements:
		return m, fmt.Errorf("%w: M = %d, N = %d, K = %d and K's padding %d must be from 0 to %d", lowp.ErrShape, m.M, m.N, m.K, m.PadK, maxElements)
	case alpha*0 != 0 || m.Beta*0 != 0:
		return m, fmt.Errorf("%w: alpha (%v) and beta (%v) must be finite", lowp.ErrOption, alpha, m.Beta)
	case m.OutLayout.IsScale():
		return m, fmt.Errorf("%w: D cannot have %v, a layout of scales", lowp.ErrOption, m.OutLayout)
	}
	var errA, errB error
	m.A, errA = m.A.resolved(sideA)
	m.B, errB = m.B.resolved(sideB)
	if err := cmp.Or(errA, errB); err != nil {
		return m, err
	}
	if m.CFill == (Fill{}) && m.A.Fill.kind == fillInteger {
		m.CFill = m.A.Fill
	}
	m.CFill = m.CFill.orSuited(lowp.F32, false)
	if _, err := m.plan(); err != nil {
		return m, err
	}
	// An empty product finds what gemm would refuse, before any input is drawn.
	empty := m.options()
	empty.Beta = 0
	return m, gemm.CheckMul(lowp.MatrixOfBytes(m.OutType, 0, 0, nil), m.A.empty(sideA), m.B.empty(sideB), empty)
}

func (m Matmul) options() gemm.Options {
	return gemm.Options{
		TransA: m.A.Transpose, TransB: m.B.Transpose, Alpha: m.Alpha, Beta: m.Beta, Accumulate: m.Accumulate, Epilogue: m.Epilogue,
		Mode: lowp.Mode{Rounding: m.Rounding, Saturate: m.Saturate, Seed: m.Seed},
	}
}

// Inputs returns the case's operands, row-major and transposed where it says so,
// and the options with which [gemm.Mul] gives its golden. They hold C and the bias.
func (m Matmul) Inputs() (a, b lowp.Operand, opt gemm.Options, err error) {
	return m.InputsContext(context.Background())
}

// InputsContext is [Matmul.Inputs], which returns ctx's error soon after it is cancelled.
func (m Matmul) InputsContext(ctx context.Context) (a, b lowp.Operand, opt gemm.Options, err error) {
	m, err = m.resolved()
	if err := cmp.Or(err, parallel.CheckContext(ctx)); err != nil {
		return nil, nil, opt, err
	}
	opt = m.options()
	addend := func(name string, t lowp.Type, rows int) (lowp.Matrix, error) {
		return newDrawer(m.CFill, m.Seed, name, t, mx.Block{Rows: 1, Cols: 1}).matrix(ctx, t, rows, m.N)
	}
	a, err = m.A.draw(ctx, sideA, m.Seed, m.M, m.K)
	if err == nil {
		b, err = m.B.draw(ctx, sideB, m.Seed, m.N, m.K)
	}
	if err == nil && m.Beta != 0 {
		opt.C, err = addend("c", m.OutType.Packed(), m.M)
	}
	if err == nil && m.Bias {
		opt.Bias, err = addend("bias", lowp.F32, 1)
	}
	if err != nil {
		return nil, nil, gemm.Options{}, err
	}
	return a, b, opt, nil
}

// Golden returns D, row-major whatever OutLayout says.
func (m Matmul) Golden(ctx context.Context) (lowp.Matrix, error) {
	data, err := m.matrices(ctx)
	return data[goldenFile], err
}

// matrices returns the content of each of the case's files, row-major.
func (m Matmul) matrices(ctx context.Context) (map[string]lowp.Matrix, error) {
	a, b, opt, err := m.InputsContext(ctx)
	if err != nil {
		return nil, err
	}
	d, err := lowp.NewMatrix(cmp.Or(m.OutType, lowp.F32).Packed(), m.M, m.N)
	if err != nil {
		return nil, err
	}
	if err := gemm.Mul(ctx, d, a, b, opt); err != nil {
		return nil, err
	}
	data := map[string]lowp.Matrix{goldenFile: d, cFile: opt.C, biasFile: opt.Bias}
	sideA.collect(data, a)
	sideB.collect(data, b)
	return data, nil
}
