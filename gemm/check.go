package gemm

import (
	"cmp"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/inplace"
	"github.com/lowp/lowp/internal/parallel"
)

// CheckMul returns the error that [Mul] would for the shapes, types, overlaps and
// options of its arguments, but accepts matrices in a back end's memory. It is
// for back ends, so that all refuse the same things. It does not ask whether a
// [Chip] has an instruction for the operands.
func CheckMul(d lowp.Matrix, a, b lowp.Operand, opt Options) error {
	return wrap(cmp.Or(checkAccumulation(opt.Accumulate), new(arguments).check(&d, a, b, &opt)))
}

// arguments are those of a product, once they have been checked.
type arguments struct {
	a, b    argument
	m, n, k int
}

// inputs returns the matrices that a product reads, in the order of inputNames. Absent ones are zero.
func (args *arguments) inputs(opt *Options) [len(inputNames)]*lowp.Matrix {
	return [...]*lowp.Matrix{&args.a.codes, &args.a.scales, &args.b.codes, &args.b.scales, &opt.C, &opt.Bias, &opt.RowScale, &opt.ColScale, &opt.ZeroPoint}
}

var inputNames = [...]string{"A", "A's scales", "B", "B's scales", "C", "Bias", "RowScale", "ColScale", "ZeroPoint"}

func (args *arguments) check(d *lowp.Matrix, a, b lowp.Operand, opt *Options) error {
	if err := d.Check(); err != nil {
		return fmt.Errorf("matrix D: %w", err)
	}
	if err := cmp.Or(args.a.set(a), args.a.checkType(opt.Accumulate), args.a.checkInt8Rows(opt.Accumulate)); err != nil {
		return fmt.Errorf("operand A: %w", err)
	}
	if err := cmp.Or(args.b.set(b), args.b.checkType(opt.Accumulate)); err != nil {
		return fmt.Errorf("operand B: %w", err)
	}
	var kB int
	args.m, args.k = args.a.shape(opt.TransA)
	kB, args.n = args.b.shape(opt.TransB)
	if kB != args.k || d.Rows() != args.m || d.Cols() != args.n {
		return fmt.Errorf("%w: op(A) is %dx%d, op(B) is %dx%d and D is %dx%d%s",
			lowp.ErrShape, args.m, args.k, kB, args.n, d.Rows(), d.Cols(), args.transBHint(d, opt.TransB))
	}
	if opt.Beta == 0 {
		opt.C = lowp.Matrix{}
	}
	if err := cmp.Or(checkOptions(args.m, args.n, opt), checkIntegers(d.Type(), args, opt)); err != nil {
		return err
	}
	for i, in := range args.inputs(opt) {
		if in.Type() != 0 && d.Overlaps(*in) && (in != &opt.C || inplace.Clash(*d, *in)) {
			return fmt.Errorf("%w: D shares memory with %s", lowp.ErrOverlap, inputNames[i])
		}
	}
	return nil
}

// transBHint returns the end of an error about shapes that the other TransB would mend, and otherwise "".
func (args *arguments) transBHint(d *lowp.Matrix, transB bool) string {
	switch k, n := args.b.shape(!transB); {
	case k != args.k || n != d.Cols() || args.m != d.Rows():
		return ""
	case transB:
		return "; B would fit without TransB"
	}
	return "; B would fit with TransB"
}

func checkOptions(m, n int, opt *Options) error {
	if err := epilogues.Check(opt.Epilogue); err != nil {
		return err
	}
	_, err := parallel.Workers(opt.Workers)
	return cmp.Or(err, opt.Mode.Check(), checkC(m, n, opt), checkVector("Bias", &opt.Bias, n), checkVectorOrOne("ZeroPoint", &opt.ZeroPoint, n),
		checkScale("RowScale", &opt.RowScale, m), checkScale("ColScale", &opt.ColScale, n))
}

// checkAccumulation is apart from the other options, since only [Mul] reads it.
func checkAccumulation(a Accumulation) error {
	switch a := a.(type) {
	case Method:
		return methods.Check(a)
	case Chip:
		return a.Check()
	case *Method, *Chip: // which have the methods too, but which no back end would recognise
		return fmt.Errorf("%w: Accumulate is a %T; pass the value, not a pointer", lowp.ErrOption, a)
	}
	return nil
}

func checkC(m, n int, opt *Options) error {
	switch c := &opt.C; {
	case opt.Beta == 0:
		return nil
	case c.IsZero():
		return fmt.Errorf("%w: Beta is %v, but there is no C", lowp.ErrShape, opt.Beta)
	case c.Rows() != m || c.Cols() != n:
		return fmt.Errorf("%w: C is %v and D is %dx%d", lowp.ErrShape, *c, m, n)
	}
	return checkFloats("C", opt.C)
}

func checkFloats(name string, m lowp.Matrix) error {
	if err := m.Check(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if !m.Type().IsFloat() {
		return fmt.Errorf("%w: %s is %v, not a float type", lowp.ErrType, name, m.Type())
	}
	return nil
}

func checkVector(name string, v *lowp.Matrix, n int) error {
	if v.IsZero() {
		return nil
	}
	if shape := [2]int{v.Rows(), v.Cols()}; shape != [2]int{1, n} && shape != [2]int{n, 1} {
		return fmt.Errorf("%w: %s is %v, not a row or a column of %d", lowp.ErrShape, name, *v, n)
	}
	if err := v.Check(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func checkVectorOrOne(name string, v *lowp.Matrix, n int) error {
	if v.Rows() == 1 && v.Cols() == 1 {
		n = 1
	}
	return checkVector(name, v, n)
}

func checkScale(name string, v *lowp.Matrix, n int) error {
	if v.IsZero() {
		return nil
	}
	if err := cmp.Or(checkVectorOrOne(name, v, n), checkFloats(name, *v)); err != nil {
		return err
	}
	if !convert.FitsFloat32(v.Type()) {
		return fmt.Errorf("%w: %s is %v, which is wider than float32", lowp.ErrType, name, v.Type())
	}
	return nil
}
