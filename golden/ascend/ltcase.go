package ascend

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/parallel"
)

// LtCase is a row of the vendor's case file. Each field's zero value is the
// default of its column.
type LtCase struct {
	Name string `json:"name"`

	// The types are F32 (or zero), BF16, E4M3 or E2M1, whose buffers are packed.
	TypeA lowp.Type `json:"a_type,omitzero"`
	TypeB lowp.Type `json:"b_type,omitzero"`
	TypeC lowp.Type `json:"c_type,omitzero"`
	TypeD lowp.Type `json:"out_type,omitzero"`

	M      int  `json:"m"`
	N      int  `json:"n"`
	K      int  `json:"k"`
	TransA bool `json:"trans_a"`
	TransB bool `json:"trans_b"`

	// The leading dimensions count elements, also for FP4. 0 is a stored row's length.
	LDA int `json:"lda"`
	LDB int `json:"ldb"`
	LDC int `json:"ldc"`
	LDD int `json:"ldd"`

	Alpha *float32 `json:"alpha"` // nil is 1
	Beta  float32  `json:"beta"`
	Seed  uint32   `json:"seed,string"` // 0 is 42

	// These make every byte of an operand's scales 0 instead of random.
	ZeroScalesA bool `json:"a_zero_scales,omitzero"`
	ZeroScalesB bool `json:"b_zero_scales,omitzero"`

	// These make the test pass a null pointer for an argument.
	NullHandle bool `json:"null_handle,omitzero"`
	NullDesc   bool `json:"null_desc,omitzero"`
	NullAlpha  bool `json:"null_alpha,omitzero"`
	NullA      bool `json:"null_a,omitzero"`
	NullC      bool `json:"null_c,omitzero"`
	NullAlgo   bool `json:"null_algo,omitzero"`

	Expect Status `json:"expect"`
}

// caseTypes are the types that a case file can name.
var caseTypes = []lowp.Type{lowp.F32, lowp.BF16, lowp.E4M3, lowp.E2M1}

// LtData is the buffers of a case. What the case does not have is zero.
type LtData struct {
	// A, B and C are whole buffers: their columns run to the leading dimension,
	// and for FP4 on to an even number.
	A, B, C          lowp.Matrix
	ScalesA, ScalesB []byte
	D                lowp.Matrix // the result, M × N with no padding
}

// LtRunOptions say how the result of an [LtCase] is computed.
type LtRunOptions struct {
	Reference Reference `json:"reference"`
	Workers   int       `json:"-"` // 0 is GOMAXPROCS; the result does not depend on it

	// Fill, unless it is zero, draws A, B and C in place of the vendor's generator. It is mostly a [golden.Probe].
	Fill golden.Fill `json:"fill,omitzero"`
	// Poison fills the gaps up to the leading dimensions, and the scale that pads an odd number of blocks, as [golden.Matmul.Poison] does.
	Poison bool `json:"poison,omitempty"`
}

func (opt LtRunOptions) check() error {
	_, err := parallel.Workers(opt.Workers)
	return cmp.Or(err, references.Check(opt.Reference), opt.checkFill())
}

// maxCaseBuffer is the most elements that a buffer of a case may have.
const maxCaseBuffer = 1 << 28

// Run makes the inputs that the vendor's test makes for c, byte for byte, unless
// opt has a Fill or Poison, and computes the result. If the test's call fails, the error wraps its [Status];
// such a case has no data, and nor has an empty one. Run does not look at Expect.
//
// It refuses a case with a buffer of over 2^28 elements, with an error that wraps
// no Status.
func (c LtCase) Run(ctx context.Context, opt LtRunOptions) (LtData, error) {
	if err := cmp.Or(opt.check(), parallel.CheckContext(ctx)); err != nil {
		return LtData{}, err
	}
	c = c.withDefaults()
	if err := c.check(); err != nil || c.empty() {
		return LtData{}, err
	}
	if err := c.checkSize(); err != nil {
		return LtData{}, err
	}
	call := c.call()
	data, err := c.inputs(ctx, call)
	if err == nil && opt.Fill != (golden.Fill{}) {
		err = c.refill(ctx, &data, opt.Fill)
	}
	if err == nil && opt.Poison {
		err = c.poison(ctx, &data, call)
	}
	if err != nil {
		return LtData{}, err
	}
	if data.D, err = lowp.NewMatrix(c.TypeD, c.M, c.N); err != nil {
		return LtData{}, err
	}
	args := call.LtOptions
	args.ScalesA, args.ScalesB, args.Reference, args.Workers = data.ScalesA, data.ScalesB, opt.Reference, opt.Workers
	if !c.NullC {
		args.C = data.C.Sub(0, 0, c.M, c.N)
	}
	a, b := data.A.Sub(0, 0, call.a.Rows(), call.a.Cols()), data.B.Sub(0, 0, call.b.Rows(), call.b.Cols())
	if err := LtMatmul(ctx, data.D, a, b, args); err != nil {
		return LtData{}, err
	}
	return data, nil
}

func (c LtCase) empty() bool { return c.M == 0 || c.N == 0 }

func (c LtCase) withDefaults() LtCase {
	for _, t := range []*lowp.Type{&c.TypeA, &c.TypeB, &c.TypeC, &c.TypeD} {
		*t = cmp.Or(t.Unpacked(), lowp.F32)
	}
	_, colsA := transposeIf(c.TransA, c.M, c.K)
	_, colsB := transposeIf(c.TransB, c.K, c.N)
	c.LDA, c.LDB = cmp.Or(c.LDA, max(colsA, 1)), cmp.Or(c.LDB, max(colsB, 1))
	c.LDC, c.LDD = cmp.Or(c.LDC, max(c.N, 1)), cmp.Or(c.LDD, max(c.N, 1)) // the vendor's M here is a slip
	c.Alpha, c.Seed = cmp.Or(c.Alpha, new(float32(1))), cmp.Or(c.Seed, 42)
	return c
}

// call describes the test's call, with no memory behind its matrices.
func (c LtCase) call() ltCall {
	describe := func(t lowp.Type, transposed bool, rows, cols, ld int) lowp.Matrix {
		rows, cols = transposeIf(transposed, rows, cols)
		return evenStride(lowp.MatrixOfBytes(t.Packed(), rows, cols, nil).WithStride(ld))
	}
	call := ltCall{
		d:         describe(c.TypeD, false, c.M, c.N, c.LDD),
		b:         describe(c.TypeB, c.TransB, c.K, c.N, c.LDB),
		scaled:    true,
		LtOptions: LtOptions{TransA: c.TransA, TransB: c.TransB, Alpha: c.Alpha, Beta: c.Beta},
	}
	if !c.NullA {
		call.a = describe(c.TypeA, c.TransA, c.M, c.K, c.LDA)
	}
	if !c.NullC {
		call.C = describe(c.TypeC, false, c.M, c.N, c.LDC)
	}
	return call
}

// check returns what the test's call does.
func (c LtCase) check() error {
	switch {
	case c.NullHandle:
		return StatusNotInitialized.refuse(lowp.ErrOption, "the handle is null")
	case c.NullDesc:
		return StatusInvalidValue.refuse(lowp.ErrOption, "the operation's descriptor is null")
	case c.NullAlpha:
		return StatusInvalidValue.refuse(lowp.ErrOption, "alpha is null")
	case min(c.LDA, c.LDC) < 0: // a null A or C has a descriptor too
		return StatusInvalidValue.refuse(lowp.ErrShape, "lda is %d and ldc is %d, and neither may be negative", c.LDA, c.LDC)
	case !c.NullAlgo && !c.NullA && c.TypeA != c.TypeB:
		return StatusInvalidValue.refuse(lowp.ErrType, "no algorithm multiplies %v by %v", c.TypeA, c.TypeB)
	}
	call := c.call()
	return call.check()
}

func (c LtCase) checkSize() error {
	call := c.call()
	call.d = lowp.MatrixOfBytes(c.TypeD, c.M, c.N, nil) // made with no padding
	for _, m := range call.matrices() {
		if m.Rows() > maxCaseBuffer/m.Stride() {
			return fmt.Errorf("%w: %s has %d rows of %d elements, over the limit of %d in all", lowp.ErrShape, m.name, m.Rows(), m.Stride(), maxCaseBuffer)
		}
	}
	return nil
}
