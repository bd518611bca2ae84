package main

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/gemm"
	wire "github.com/lowp/lowp/internal/files/report"
)

// reports has each kind of JSON report, and command lines that print it. The type
// gives the fields, even those that need a GPU; the lines show that it is the right type.
var reports = map[string]struct {
	typ   reflect.Type
	lines []string
}{
	"--version":   {reflect.TypeFor[versionReport](), []string{"--version"}},
	"convert":     {reflect.TypeFor[convertReport](), []string{"convert x.npy --to e4m3 --counts -o o.bin", "convert scalar.npy --to e4m3 -o o.bin"}},
	"quantize":    {reflect.TypeFor[checkpoint.Report](), []string{"quantize model --to nvfp4 --exclude up -o q", "quantize scalar.npy --to mxfp8 -o o.safetensors"}},
	"dequantize":  {reflect.TypeFor[checkpoint.Report](), []string{"dequantize model-fp8 -o o.safetensors"}},
	"gemm":        {reflect.TypeFor[gemmReport](), []string{"gemm x.npy w.npy --trans-b -o d.npy"}},
	"identify":    {reflect.TypeFor[wire.Identification](), []string{"identify scalar.npy scalar.npy scalar.npy --samples 1"}},
	"check":       {reflect.TypeFor[wire.Check](), []string{"check probe probe/golden.bin", "check probe zeros.bin"}},
	"check CASES": {reflect.TypeFor[wire.Suite](), nil},
	"layout":      {reflect.TypeFor[layoutReport](), []string{"layout x.npy --to nz -o o.bin"}},
	"compare":     {reflect.TypeFor[wire.Comparison](), []string{"compare x.npy w.npy", "compare x.npy model.safetensors:up.weight --mere 0.1"}},

	"inspect FILE":           {reflect.TypeFor[checkpoint.Listing](), []string{"inspect model-fp8", "inspect model.gguf"}},
	"inspect FILE --compare": {reflect.TypeFor[checkpoint.Survey](), []string{"inspect model --to nvfp4 --search"}},
	"compare MODEL MODEL":    {reflect.TypeFor[checkpoint.Comparison](), []string{"compare model-fp8 model"}},
	"inspect MATRIX":         {reflect.TypeFor[tensorReport](), []string{"inspect x.npy --compare", "inspect scalar.npy"}},
	"inspect TYPE":           {reflect.TypeFor[typeReport](), []string{"inspect e5m2", "inspect i64"}},
	"inspect TYPE VALUE":     {reflect.TypeFor[valueReport](), []string{"inspect e4m3 0.3", "inspect e4m3 nan"}},

	"banks":             {reflect.TypeFor[bankConfigsReport](), []string{"banks fp16_16x16x16_2x2"}},
	"banks --addresses": {reflect.TypeFor[bankAccessReport](), []string{"banks --target nvidia --read 4 --addresses lanes.txt"}},

	"bench":                {reflect.TypeFor[benchReport](), []string{"bench --shape 4x4x32 --to mxfp4"}},
	"bench --case":         {reflect.TypeFor[benchCasesReport](), []string{"bench --shape 4x4x32 --case gemm-bf16"}},
	"bench --backend cuda": {reflect.TypeFor[deviceBenchReport](), nil},

	"golden tcvt":            {reflect.TypeFor[tcvtReport](), []string{"golden tcvt -o tcvt"}},
	"golden ltmatmul":        {reflect.TypeFor[ltMatmulReport](), []string{"golden ltmatmul cases.csv -o lt"}},
	"golden matmul":          {reflect.TypeFor[matmulReport](), []string{"golden matmul -m 2 -n 2 -k 32 --type mxfp4 --rule ceil -o g"}},
	"golden matmul --preset": {reflect.TypeFor[presetReport](), []string{"golden matmul --preset pingpong --case bf16_16x4096x4096 -o p"}},
	"golden matmul --list":   {reflect.TypeFor[presetListReport](), []string{"golden matmul --preset pingpong --list"}},
	"golden quantize":        {reflect.TypeFor[goldenQuantizeReport](), []string{"golden quantize --to mxfp8 --shape 40x2 --groups 8,40 -o quantized"}},
}

func reportFacts(t *testing.T) (facts []string) {
	enterExampleFolder(t)
	saveTensor(t, "scalar.npy", loadMatrix(t, "x.npy").Sub(0, 0, 1, 1), []int{}...)
	mustRun(t, words("golden matmul --batch 2 -m 2 -n 4 -k 32 --type bf16 --fill probe -o probe")...)
	writeFile(t, "zeros.bin", make([]byte, 64))
	for _, cmd := range tree(newRootCommand()) {
		name := strings.TrimPrefix(cmd.CommandPath(), "lowp ")
		_, listed := reports[name]
		if !listed && !cmd.HasSubCommands() && !slices.Contains(words("inspect help completion"), name) {
			t.Errorf("%s has no entry in reports", name)
		}
	}
	for name, r := range reports {
		s := schema{}
		s.addType("", r.typ, false)
		for _, line := range r.lines {
			out := run(t, words(line+" --json")...)
			var value map[string]any
			if err := json.Unmarshal([]byte(out.stdout), &value); err != nil || out.status == exitError {
				t.Fatalf("%s: %v: %+v", line, err, out)
			}
			s.check("", value, func(path, fault string) { t.Errorf("%s: %s %s", line, path, fault) })
		}
		for path, f := range s {
			if path != "" {
				facts = append(facts, fmt.Sprintf("lowp %s: json %s %s%s", name, path, f.kind, map[bool]string{true: " optional"}[f.optional]))
			}
		}
	}
	return facts
}

// A schema describes each field of a report by its path, as jq writes it.
type schema map[string]field

type field struct {
	kind     string
	optional bool
}

func (s schema) addType(path string, t reflect.Type, optional bool) {
	f := field{optional: optional}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		s.addType(path, t.Elem(), optional)
		return
	case kind == reflect.Float64 && t.Implements(reflect.TypeFor[json.Marshaler]()):
		f.kind = "float"
	case kind == reflect.String || t == reflect.TypeFor[gemm.Accumulation]() || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		f.kind = "string"
	case kind == reflect.Bool:
		f.kind = "boolean"
	case kind == reflect.Float32 || kind == reflect.Float64:
		f.kind = "number"
	case kind == reflect.Slice || kind == reflect.Array:
		f.kind = "array"
		s.addType(path+"[]", t.Elem(), false)
	case kind == reflect.Map:
		f.kind = "map"
		s.addType(path+"[]", t.Elem(), false)
	case kind == reflect.Struct:
		f.kind = "object"
		s.addFields(path, t, false)
	case reflect.Int <= kind && kind <= reflect.Uint64:
		f.kind = "integer"
	default:
		f.kind = kind.String()
	}
	s[path] = f
}

func (s schema) addFields(path string, t reflect.Type, optional bool) {
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && f.Type.Kind() == reflect.Pointer:
			s.addFields(path, f.Type.Elem(), true)
		case f.Anonymous:
			s.addFields(path, f.Type, optional)
		case name == "-" || !f.IsExported():
		case options == "string":
			s[path+"."+name] = field{kind: "string", optional: optional}
		default:
			s.addType(path+"."+name, f.Type, optional || strings.Contains(options, "omit"))
		}
	}
}

var snakeCase = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// check reports where a printed value departs from s.
func (s schema) check(path string, value any, fault func(path, fault string)) {
	f, known := s[path]
	if !known || !slices.Contains(kindsOf(value), f.kind) {
		fault(path, fmt.Sprintf("is %v, but its type says %q", value, f.kind))
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			s.check(path+"[]", item, fault)
		}
	case map[string]any:
		if f.kind == "object" {
			s.checkObject(path, value, fault)
		}
	}
}

func (s schema) checkObject(path string, object map[string]any, fault func(path, fault string)) {
	for name, value := range object {
		inner := path + "." + name
		if !snakeCase.MatchString(name) {
			fault(inner, "is not in snake case")
		}
		s.check(inner, value, fault)
	}
	for inner, f := range s {
		if name, ok := strings.CutPrefix(inner, path+"."); ok && snakeCase.MatchString(name) && !f.optional && object[name] == nil {
			fault(inner, "is missing")
		}
	}
}

func kindsOf(value any) []string {
	switch value := value.(type) {
	case bool:
		return []string{"boolean"}
	case float64:
		return []string{"number", "float", "integer"}
	case string:
		if value == "NaN" || value == "+Inf" || value == "-Inf" {
			return []string{"string", "float"}
		}
		return []string{"string"}
	case []any:
		return []string{"array"}
	case map[string]any:
		return []string{"object", "map"}
	}
	return nil
}
