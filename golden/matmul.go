package golden

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/layout"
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
	// Poison fills the padding of the input files, and A's rows in no group, with
	// NaNs and large values in place of zeros, so that a kernel that uses them fails.
	Poison bool `json:"poison,omitempty"`

	// Groups, unless nil, makes it a grouped product. B, the bias, the column
	// scales and the zero points are then stacks, with one for each group.
	Groups *Groups `json:"groups,omitempty"`

	// Alpha is 1 if nil. Unless Beta is zero the case has a C, in D's type and
	// layout.
	Alpha *float32 `json:"alpha"`
	Beta  float32  `json:"beta"`
	Bias  bool     `json:"bias"`
	// BiasType is F32 if zero, but I32 in an integer product.
	BiasType lowp.Type `json:"bias_type,omitzero"`
	// RowScale, ColScale and ZeroPoint give the case those vectors of [gemm.Options].
	// The scales are float32, of a size that brings the sums into D's range.
	RowScale  bool `json:"row_scale,omitempty"`
	ColScale  bool `json:"col_scale,omitempty"`
	ZeroPoint bool `json:"zero_point,omitempty"`
	// CFill draws C and the bias. If it is zero and A's fill is integer or a probe, so is theirs.
	CFill Fill `json:"c_fill"`

	// Accumulate is [gemm.Exact], which nil stands for, [gemm.Int32] or a [gemm.Chip].
	// The others give bits that depend on the machine, and are refused. Any becomes
	// Int32 if D or the bias is of integers, or if integer operands have row or column scales.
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
	if _, isChip := m.Accumulate.(gemm.Chip); !isChip && m.Accumulate != gemm.Exact && m.Accumulate != gemm.Int32 {
		return m, fmt.Errorf("%w: a golden needs exact, int32 or a chip: the bits of %v differ between machines", lowp.ErrOption, m.Accumulate)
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
	case !m.Bias && m.BiasType != 0:
		return m, fmt.Errorf("%w: the bias has a type, %v, but the case has no bias", lowp.ErrOption, m.BiasType)
	}
	if err := m.resolveGroups(); err != nil {
		return m, err
	}
	m.resolveInteger()
	var errA, errB error
	m.A, errA = m.A.resolved(sideA)
	m.B, errB = m.B.resolved(sideB)
	if err := cmp.Or(errA, errB); err != nil {
		return m, err
	}
	if m.CFill == (Fill{}) && (m.A.Fill.kind == fillInteger || m.isProbe()) {
		m.CFill = m.A.Fill
	}
	m.CFill = m.CFill.orSuited(lowp.F32, false)
	if m.isProbe() || m.B.Fill.kind == fillProbe || m.CFill.kind == fillProbe {
		if err := m.checkProbe(); err != nil {
			return m, err
		}
	}
	if _, err := m.plan(); err != nil {
		return m, err
	}
	// An empty product finds what gemm would refuse, before any input is drawn.
	empty := m.options()
	empty.Beta = 0
	return m, gemm.CheckMul(lowp.MatrixOfBytes(m.OutType, 0, 0, nil), m.A.empty(sideA), m.B.empty(sideB), empty)
}

// resolveGroups checks the groups, and copies them so that the caller cannot change them.
func (m *Matmul) resolveGroups() error {
	if m.Groups = m.Groups.clone(); m.Groups == nil {
		return nil
	}
	if m.A.Transpose {
		return fmt.Errorf("%w: groups cut the rows of A, so it cannot be stored transposed", lowp.ErrOption)
	}
	if _, err := m.Groups.rows(m.M); err != nil {
		return err
	}
	_, err := m.Groups.list().Ranges(len(m.Groups.Counts), m.M)
	return err
}

func (m Matmul) biasType() lowp.Type { return cmp.Or(m.BiasType, lowp.F32) }

// matrices returns the number of matrices in B.
func (m Matmul) matrices() int {
	if m.Groups == nil {
		return 1
	}
	return len(m.Groups.Counts)
}

// Warnings says what faults the case cannot show, and how to change it so that it can.
func (m Matmul) Warnings() (warnings []string) {
	m, err := m.resolved()
	if err != nil {
		return nil
	}
	for i, o := range []MatmulOperand{m.A, m.B} {
		// A scale with a fraction follows its block's largest value closely, and real numbers make that vary.
		varies := o.Fill.kind == fillSpread || o.Fill.kind == fillProbe || o.Format.Scale() != lowp.E8M0 && (o.Fill.kind == fillUniform || o.Fill.kind == fillNormal)
		if o.Format != 0 && !varies {
			warnings = append(warnings, fmt.Sprintf("under the fill %v nearly all blocks of %c have the same scale, so a kernel that reads the wrong one may pass; the fill probe has no such blind spot", o.Fill, 'A'+i))
		}
	}
	if m.Poison && !m.hasPadding() {
		warnings = append(warnings, "no input of this case has padding to poison; pad K, or use a tiled layout and a ragged shape")
	}
	return warnings
}

func (m Matmul) options() gemm.Options {
	return gemm.Options{
		TransA: m.A.Transpose, TransB: m.B.Transpose, Alpha: m.Alpha, Beta: m.Beta, Accumulate: m.Accumulate, Epilogue: m.Epilogue,
		Mode: lowp.Mode{Rounding: m.Rounding, Saturate: m.Saturate, Seed: m.Seed},
	}
}
