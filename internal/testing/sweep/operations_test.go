package sweep

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/x448/float16"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/fp6"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/layout/bank"
	"github.com/lowp/lowp/lowptest"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// receivers are the types whose every method is swept.
var receivers = list(
	new(lowp.Type), new(lowp.Mode), new(lowp.Rounding), new(lowp.NaNPolicy), new(lowp.Matrix),
	new(fp8.E4M3), new(fp8.E5M2), new(fp8.E4M3FNUZ), new(fp8.E5M2FNUZ), new(fp8.HiF8), new(fp8.E8M0),
	new(fp6.E2M3), new(fp6.E3M2), new(fp4.E2M1), new(fp4.E1M2), new(fp4.E2M1x2), new(fp4.E1M2x2), new(bf16.BF16),
	new(cvt.Profile), new(cvt.Cut),
	new(layout.Layout), new(layout.Order), new(layout.Padding), new(layout.Swizzle),
	new(bank.CShuffle), new(bank.Cost), new(bank.LaneMap), new(bank.Pattern), new(bank.Placement), new(bank.Target),
	new(mx.Block), new(mx.Format), new(mx.Loss), new(mx.Matrix), new(mx.Recipe), new(mx.Rule),
	new(gemm.Accumulator), new(gemm.Chip), new(gemm.Epilogue), new(gemm.Method), new(gemm.Prepared), new(gemm.Step),
	new(tensorio.Convention), new(tensorio.Entry), new(tensorio.File), new(tensorio.Tensor), new(tensorio.Writer),
	new(accel.Backend), new(accel.Op), new(accel.UnsupportedError),
	new(golden.Bits), new(golden.Close), new(golden.Fill), new(golden.MERE), new(golden.Matmul), new(golden.MatmulOperand),
	new(golden.Relative), new(golden.Report), new(golden.ULP), new(golden.Verifier), new(golden.VerifierMode),
	new(ascend.Reference), new(ascend.Status),
)

// functions are those whose arguments need not fit each other.
var functions = list(
	lowp.Types, lowp.ParseType, lowp.ParseRounding, lowp.ParseNaNPolicy, lowp.TypeOf[int], lowp.TypeOf[fp4.E2M1x2],
	lowp.MatrixOf[float64], lowp.MatrixOf[fp4.E2M1x2], lowp.MatrixOfBytes, lowp.MatrixOn, lowp.NewMatrix,
	fp8.E4M3FromBits, fp8.E4M3FromFloat64, fp8.ParseE4M3, fp8.E4M3FNUZFromBits, fp8.E4M3FNUZFromFloat64, fp8.ParseE4M3FNUZ,
	fp8.E5M2FromBits, fp8.E5M2FromFloat64, fp8.ParseE5M2, fp8.E5M2FNUZFromBits, fp8.E5M2FNUZFromFloat64, fp8.ParseE5M2FNUZ,
	fp8.HiF8FromBits, fp8.HiF8FromFloat64, fp8.ParseHiF8, fp8.E8M0FromBits, fp8.E8M0FromFloat64, fp8.ParseE8M0,
	fp6.E2M3FromBits, fp6.E2M3FromFloat64, fp6.ParseE2M3, fp6.E3M2FromBits, fp6.E3M2FromFloat64, fp6.ParseE3M2,
	fp4.E2M1FromBits, fp4.E2M1FromFloat64, fp4.ParseE2M1, fp4.PackE2M1, fp4.E1M2FromBits, fp4.E1M2FromFloat64, fp4.ParseE1M2, fp4.PackE1M2,
	bf16.FromBits, bf16.FromFloat64, bf16.Parse,
	cvt.ParseProfile, cvt.ParseCut, cvt.To[fp8.HiF8, float32], cvt.To[int64, fp6.E3M2], cvt.To[fp8.E8M0, uint64],
	layout.Orders, layout.ParseOrder, layout.ParsePadding, layout.ParseSwizzle,
	bank.MMA, bank.ParseTarget, bank.Suite,
	mx.Formats, mx.ParseFormat, mx.ParseRecipe, mx.ParseRule, mx.ParseBlock, mx.Amax, mx.New, mx.Wrap,
	gemm.ChipModels, gemm.Prepare, gemm.Pack, gemm.ParseAccumulation, gemm.ParseEpilogue, gemm.ParseMethod, gemm.ParseStep, gemm.ParseChip,
	tensorio.ParseConvention,
	accel.CPU, accel.WithFallback, accel.EncodingOf, accel.Release, accel.ParseOp,
	accel.Upload[lowp.Operand], accel.Upload[lowp.Matrix], accel.Download[lowp.Operand], accel.Download[mx.Matrix],
	golden.ParseFill, golden.ParseVerifierMode, ascend.ParseReference, ascend.ParseStatus, ascend.StatusOf, ascend.TCVTSuite,
	lowptest.Any[fp4.E2M1x2], lowptest.Finite[float64], lowptest.Boundaries[float32], lowptest.Matrix, lowptest.Equate,
	lowptest.Converted[fp8.E4M3, float32], lowptest.Converted[int8, float64], lowptest.Converted[fp8.E8M0, int64],
)

// recipes has the other functions, and the methods that need a recipe.
var recipes = []struct {
	recipe    recipe
	functions []any
}{
	{element, list(lowp.Matrix.At, lowp.Matrix.Code)},
	{typed(lowp.F64), list(lowp.Elements[float64])},
	{typed(lowp.E2M1x2), list(lowp.Elements[fp4.E2M1x2])},

	{twoSlices[fp8.E4M3, float32], list(cvt.Slice[fp8.E4M3, float32])},
	{twoSlices[fp4.E2M1x2, bf16.BF16], list(cvt.Slice[fp4.E2M1x2, bf16.BF16])},
	{twoSlices[float16.Float16, fp4.E1M2x2], list(cvt.Slice[float16.Float16, fp4.E1M2x2])},
	{conversion, list(cvt.Matrix, accel.Backend.Convert)},
	{checking(conversion), list(cvt.CheckMatrix)},
	{copying, list(accel.Backend.Copy)},
	{checking(copying), list(accel.CheckCopy)},

	{quantization, list(mx.Quantize)},
	{quantizationInto, list(mx.QuantizeInto, accel.Backend.Quantize)},
	{checking(quantizationInto), list(mx.CheckQuantize)},
	{dequantization, list(mx.DequantizeInto, accel.Backend.Dequantize)},
	{allocating(dequantization), list(mx.Dequantize)},
	{checking(dequantization), list(mx.CheckDequantize)},
	{measurement, list(mx.Measure)},
	{fnuz, list(mx.ToFNUZInto)},
	{allocating(fnuz), list(mx.ToFNUZ)},

	{product, list(gemm.Mul, accel.Backend.Mul)},
	{checking(product), list(gemm.CheckMul, gemm.CompareBound)},
	{bounds, list(gemm.BoundInto)},
	{allocating(bounds), list(gemm.Bound)},
	{identification, list(gemm.Identify)},

	{newLayout, list(layout.New)},
	{packing, list(layout.Layout.PackInto)},
	{allocating(packing), list(layout.Layout.Pack)},
	{unpacking, list(layout.Layout.UnpackInto)},
	{allocating(unpacking), list(layout.Layout.Unpack)},
	{relayout, list(layout.ConvertInto)},
	{allocating(relayout), list(layout.Convert)},
	{newSwizzle, list(layout.NewSwizzle)},
	{swizzling, list(layout.Swizzle.PackInto, layout.Swizzle.UnpackInto)},
	{allocating(swizzling), list(layout.Swizzle.Pack, layout.Swizzle.Unpack)},
	{padding, list(layout.Padding.PackInto)},
	{allocating(padding), list(layout.Padding.Pack)},
	{unpadding, list(layout.Padding.Unpack)},
	{unpaddingInto, list(layout.Padding.UnpackInto)},

	{oneOf(8, 24, 256), list(bank.WGMMA)},
	{mfma, list(bank.MFMA, bank.MFMAOperand)},
	{configName, list(bank.FindConfig)},
	{simulation, list(bank.CShuffle.SimulateInto)},
	{allocating(simulation), list(bank.CShuffle.Simulate)},

	{oneOf(checkpoint, npyFile), list(tensorio.Open)},
	{rawOpening, list(tensorio.OpenRaw, tensorio.LoadRaw)},
	{loading, list(tensorio.Load, tensorio.LoadScaled)},
	{saving, list(tensorio.Save)},
	{creation, list(tensorio.Create)},
	{tensorName, list((*tensorio.File).Tensor)},
	{band, list(tensorio.Tensor.Band)},
	{index, list(tensorio.Tensor.Index)},
	{retyping, list(tensorio.Tensor.As)},
	{reading, list(tensorio.Tensor.ReadInto)},
	{readingScaled, list(tensorio.Tensor.ReadScaledInto)},
	{decoding, list(tensorio.Tensor.DecodeInto)},
	{writing, list((*tensorio.Writer).Write)},
	{copyingTensor, list((*tensorio.Writer).Copy)},
	{committing, list((*tensorio.Writer).Commit)},

	{comparisonWithOptions, list(golden.Compare, golden.ErrorMap)},
	{comparison, list(lowptest.Equal, lowptest.Within)},
	{checking(twoSlices[fp8.E4M3, fp8.E4M3]), list(lowptest.EqualSlices[fp8.E4M3])},
	{checking(twoSlices[fp4.E2M1x2, float64]), list(lowptest.WithinSlices[fp4.E2M1x2, float64])},
	{oneOf("bits", "mere", "mixed", "pingpong-fp8"), list(golden.ParseTolerance)},
	{oneOf(lowp.E4M3, lowp.E4M3FNUZ), list(golden.PingPongCases, golden.PingPongTolerance)},
	{folder, list(golden.Matmul.Write, ascend.WriteTCVTSuite)},
	{oneOf(goldenFolder), list(golden.ReadMatmulManifest, golden.File.Read)},
	{goldenResult, list(golden.File.ReadResult)},
	{manifestFile, list(golden.MatmulManifest.File)},
	{matmulFolders, list(golden.WriteMatmuls)},

	{tcvt, list(ascend.TCVT)},
	{ascendMatmul, list(ascend.MatmulInto)},
	{allocating(ascendMatmul), list(ascend.Matmul)},
	{ltMatmul, list(ascend.LtMatmul)},
	{ltCase, list(ascend.LtCase.Run)},
	{ltFolders, list(ascend.WriteLtCases)},
	{oneOf(ltFolder), list(ascend.ReadLtManifest)},
	{oneOf(tcvtFolder), list(ascend.ReadTCVTManifest)},
	{ltCaseFile, list(ascend.ReadLtCases)},
}

// slowness divides the number of calls of the operations that take long.
var slowness = map[string]int{
	"ascend.TCVTSuite": 100, "ascend.WriteTCVTSuite": 100,
	"lowptest.Matrix": 5, "lowptest.Boundaries": 5,
	"golden.Matmul.Write": 2, "golden.WriteMatmuls": 2, "ascend.WriteLtCases": 2, "gemm.Identify": 2,
}

// neverFail are the names, or ends of names, of operations that return an error which these arguments seldom or never cause.
var neverFail = []string{".MarshalText", ".MarshalJSON", ".Close", ".Unwrap", ".Supports", ".Release", "Tensor.Err", ".TCVTSuite"}

// An operation is a function, or a method with its receiver as the first parameter.
type operation struct {
	name   string
	f      reflect.Value
	recipe recipe
	kept   int // leading arguments that are never spoiled
}

// calls returns the operation's share of the draws. Those that return no error have few paths.
func (op operation) calls(draws int) int {
	if !op.returnsError() {
		draws /= 4
	}
	return max(draws/max(slowness[op.name], 1), 2)
}

func (op operation) returnsError() bool {
	t := op.f.Type()
	return t.NumOut() > 0 && t.Out(t.NumOut()-1) == reflect.TypeFor[error]()
}

func (op operation) canFail() bool {
	return op.returnsError() && !slices.ContainsFunc(neverFail, func(end string) bool { return strings.HasSuffix(op.name, end) })
}

// isJSON reports whether op has the manners of encoding/json: its errors, and a value half filled after one.
func (op operation) isJSON() bool { return strings.HasSuffix(op.name, "JSON") }

func (op operation) takesPath() bool {
	pkg, _, _ := strings.Cut(op.name, ".")
	return slices.Contains([]string{"tensorio", "checkpoint", "golden", "ascend"}, pkg) &&
		slices.Contains(slices.Collect(op.f.Type().Ins()), reflect.TypeFor[string]())
}

// operations returns all that is swept. A generic function comes once for each instance.
func operations() (all []operation) {
	add := func(f reflect.Value, r recipe) {
		name := strings.ReplaceAll(runtime.FuncForPC(f.Pointer()).Name(), "[...]", "")
		all = append(all, newOperation(strings.NewReplacer("(*", "", ")", "").Replace(path.Base(name)), f, r))
	}
	for _, f := range functions {
		add(reflect.ValueOf(f), nil)
	}
	for _, entry := range recipes {
		for _, f := range entry.functions {
			add(reflect.ValueOf(f), entry.recipe)
		}
	}
	for _, pointer := range receivers {
		t := reflect.TypeOf(pointer).Elem()
		methods := methodsOf(t)
		for _, name := range slices.Sorted(maps.Keys(methods)) {
			if op := newOperation(t.String()+"."+name, methods[name], nil); !slices.ContainsFunc(all, func(o operation) bool { return o.name == op.name }) {
				all = append(all, op)
			}
		}
	}
	return all
}

// methodsOf returns the methods of t and *t as functions, each with the receiver that it declares.
func methodsOf(t reflect.Type) map[string]reflect.Value {
	methods := map[string]reflect.Value{}
	for _, receiver := range []reflect.Type{reflect.PointerTo(t), t} {
		for m := range receiver.Methods() {
			if methods[m.Name] = m.Func; t.Kind() == reflect.Interface {
				ins := slices.AppendSeq([]reflect.Type{t}, m.Type.Ins())
				methods[m.Name] = reflect.MakeFunc(reflect.FuncOf(ins, slices.Collect(m.Type.Outs()), false),
					func(args []reflect.Value) []reflect.Value { return args[0].Method(m.Index).Call(args[1:]) })
			}
		}
	}
	return methods
}

// newOperation gives one without a recipe the obvious one: a parser reads what a valid value prints.
func newOperation(name string, f reflect.Value, r recipe) operation {
	op := operation{name: name, f: f, recipe: r}
	valid := func(d *draw, t reflect.Type) any {
		v := reflect.New(t).Elem()
		d.setUsual(v)
		return v.Interface()
	}
	if strings.HasPrefix(name, "accel.Backend.") || strings.Contains(name, ".Unmarshal") || strings.HasSuffix(name, "Error.Error") {
		op.kept = 1 // as in the standard library, these receivers cannot be nil
	}
	switch {
	case r != nil:
	case strings.Contains(name, ".Parse"):
		op.recipe = func(d *draw) []any { return list(fmt.Sprint(valid(d, f.Type().Out(0)))) }
	case strings.Contains(name, ".Unmarshal"):
		op.recipe = func(d *draw) []any {
			x := valid(d, f.Type().In(0))
			text := orZero(json.Marshal(x))
			if m, ok := x.(encoding.TextMarshaler); ok && strings.HasSuffix(name, "Text") {
				text = orZero(m.MarshalText())
			}
			return list(out{valid(d, f.Type().In(0))}, text)
		}
	default:
		op.recipe = func(*draw) []any { return nil }
	}
	return op
}
