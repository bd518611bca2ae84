package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// An original is a model whose weights every format holds all but exactly, so that after
// any number of passes each must still be itself. Their signs and blocks' ranges vary.
type original struct {
	config string
	shapes shapes
	values map[string][]float32
}

func newOriginal(config string, tensors shapes) original {
	o, random := original{config, tensors, map[string][]float32{}}, rand.New(rand.NewPCG(3, 4))
	for n, name := range slices.Sorted(maps.Keys(tensors)) {
		count, cols := 1, tensors[name][len(tensors[name])-1]
		for _, side := range tensors[name] {
			count *= side
		}
		for i := range count {
			tile := (i/cols/32 + 3*(i%cols/32)/2) % 2
			o.values[name] = append(o.values[name], float32(math.Ldexp(float64(6*random.IntN(2)-3), random.IntN(2)+tile-n%3)))
		}
	}
	return o
}

const gateUp, down = "model.layers.0.mlp.experts.gate_up_proj", "model.layers.0.mlp.experts.down_proj"

// gptOSSOf has a hidden size of 64. Its down_proj is square if the inner size is 64, and its gate_up_proj if it is 32.
func gptOSSOf(inner int) original {
	return newOriginal(ofType("gpt_oss"), with(matrices(attention), shapes{gateUp: {2, 64, 2 * inner}, down: {2, inner, 64}}))
}

// turned returns a stack's shape and values with its last two dimensions swapped.
func (o original) turned(name string) (shape []int, values []float32) {
	experts, k, n := o.shapes[name][0], o.shapes[name][1], o.shapes[name][2]
	for i := range experts * n * k {
		values = append(values, o.values[name][i/(n*k)*n*k+i%k*n+i/k%n])
	}
	return []int{experts, n, k}, values
}

// A storing is how a program that notes no axes has left a stack.
type storing struct {
	turned     bool
	format     mx.Format
	convention tensorio.Convention
}

func (o original) save(t *testing.T, stacks map[string]storing) string {
	dir, data := t.TempDir(), map[string]lowp.Operand{}
	var contents tensorio.Contents
	for name, shape := range o.shapes {
		values, how := o.values[name], stacks[name]
		if how.turned {
			shape, values = o.turned(name)
		}
		cols := shape[len(shape)-1]
		m, e := lowp.MatrixOf(len(values)/cols, cols, values), tensorio.Entry{Name: name, Shape: shape, Type: lowp.F32}
		if data[name] = m; how.format != 0 {
			e.Type, e.Format, e.Convention, data[name] = 0, how.format, how.convention, must(mx.Quantize(m, how.format, mx.Options{}))
		}
		contents.Entries = append(contents.Entries, e)
	}
	w := must(tensorio.Create(filepath.Join(dir, "model.safetensors"), contents))
	for name, m := range data {
		must(0, w.Write(name, 0, m))
	}
	must(0, w.Commit())
	must(0, os.WriteFile(filepath.Join(dir, "config.json"), []byte(o.config), 0o666))
	return dir
}

// check requires each tensor at path to be the original's, and turned if it is packed as gpt-oss.
func (o original) check(t *testing.T, path string) error {
	for _, tensor := range open(t, path).Tensors() {
		shape, want := o.shapes[tensor.Name()], o.values[tensor.Name()]
		if len(shape) == 3 && tensor.Format() != 0 && tensor.Convention() == tensorio.Native {
			continue // which lies either way, until it is decoded
		} else if len(shape) == 3 && tensor.Convention() == tensorio.GPTOSS && strings.Contains(o.config, "gpt_oss") {
			shape, want = o.turned(tensor.Name())
		}
		m, err := tensor.Decode(lowp.F32, mx.DequantizeOptions{})
		if err != nil {
			return err
		} else if !slices.Equal(tensor.Shape(), shape) {
			return fmt.Errorf("%s has the shape %v, not %v", tensor.Name(), tensor.Shape(), shape)
		}
		for i, x := range must(lowp.Elements[float32](m)) {
			if !(math.Abs(float64(x/want[i])-1) < 0.1) {
				return fmt.Errorf("element %d of %s is %v, not %v", i, tensor.Name(), x, want[i])
			}
		}
	}
	return nil
}

// A pass quantises or, if it has no format, decodes.
type pass struct {
	to   Target
	opt  Options
	file bool // the output is one file, which leaves the configuration behind
}

func (p pass) String() string {
	return fmt.Sprintf("\n%v/%v %v include %v exclude %v drop %v file %v", p.to.Format, p.to.Block, p.to.Convention, p.opt.Include, p.opt.Exclude, p.opt.Drop, p.file)
}

func (p pass) run(t *testing.T, in string) (out string, r Report, err error) {
	if out = t.TempDir() + "/out/"; p.file {
		out = t.TempDir() + "/out.safetensors"
	}
	if p.to.Format == 0 {
		r, err = Dequantize(t.Context(), open(t, in), out, Decoding{}, p.opt)
	} else {
		r, err = Quantize(t.Context(), open(t, in), out, p.to, p.opt)
	}
	return out, r, err
}

func only(name string) Options { return Options{Include: []string{name}} }

var (
	packExperts = Target{Format: mx.FP4, Convention: tensorio.GPTOSS}
	nativeFP8   = Target{Format: mx.FP8}

	asPlain, asPacked = storing{}, storing{true, mx.FP4, tensorio.GPTOSS}
)

func TestExpertsKeepTheirOrderOverPasses(t *testing.T) {
	for inner, names := range map[int][2]string{64: {down, gateUp}, 32: {gateUp, down}, 96: {down, gateUp}} {
		o, square, sibling := gptOSSOf(inner), names[0], names[1]
		for name, c := range map[string]struct {
			from   storing
			passes []pass
		}{
			"sibling decoded":       {asPacked, []pass{{to: nativeFP8}, {opt: only(sibling)}}},
			"sibling decoded first": {asPacked, []pass{{opt: only(sibling)}, {to: nativeFP8, opt: only(square)}}},
			"sibling dropped":       {asPacked, []pass{{to: nativeFP8, opt: Options{Drop: []string{sibling}}}}},
			"sibling requantised":   {asPacked, []pass{{opt: only(sibling)}, {to: nativeFP8, opt: only(sibling)}}},
			"each its own way":      {asPacked, []pass{{opt: only(square)}, {to: nativeFP8}}},
			"packed again":          {asPacked, []pass{{to: nativeFP8, opt: only("*.experts")}, {opt: only(sibling)}, {to: packExperts}}},
			"configuration left":    {asPlain, []pass{{to: packExperts, file: true}}},
			"packed without it":     {asPlain, []pass{{to: nativeFP8, file: true}, {to: packExperts, opt: only("*.experts"), file: true}}},
			"first release, packed": {storing{false, mx.FP4, tensorio.GPTOSS}, []pass{{opt: only(sibling)}}},
			"first release, plain":  {storing{turned: true}, []pass{{to: nativeFP8, opt: only(square)}, {opt: only("*")}}},
			"first release, native": {storing{true, mx.FP8, tensorio.Native}, []pass{{opt: only(sibling)}}},
		} {
			t.Run(fmt.Sprint(name, " ", inner), func(t *testing.T) {
				path, plain := o.save(t, map[string]storing{gateUp: c.from, down: c.from}), o.save(t, nil)
				for _, p := range append(c.passes, pass{file: true}) {
					out, _, err := p.run(t, path)
					path = must(out, err)
					for _, d := range must(Compare(t.Context(), open(t, path), open(t, plain), nil, only(square))).Tensors {
						if !d.Pass {
							t.Errorf("compared after %v: %+v", p, d)
						}
					}
				}
				if err := o.check(t, path); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestExpertsOfNoKnownOrderAreRefused(t *testing.T) {
	alone := gptOSSOf(64)
	delete(alone.shapes, gateUp)
	// A sibling that has been turned in another file says nothing of how this one lies.
	apart := alone.save(t, map[string]storing{down: {true, mx.FP8, tensorio.Native}})
	whole := gptOSSOf(64).save(t, map[string]storing{gateUp: asPacked, down: asPacked})
	must(Dequantize(t.Context(), open(t, whole), apart+"/other.safetensors", Decoding{}, Options{Drop: []string{down, "*.weight"}}))
	for why, in := range map[string]string{
		"native convention has either":    alone.save(t, map[string]storing{down: {true, mx.FP8, tensorio.Native}}),
		"its convention says [E, N, K]":   gptOSSOf(64).save(t, map[string]storing{down: {false, mx.FP4, tensorio.GPTOSS}}),
		"may have been turned without it": apart,
	} {
		for _, p := range []pass{{}, {to: packExperts}} {
			if _, _, err := p.run(t, in); !errors.Is(err, lowp.ErrUnsupported) || !strings.Contains(err.Error(), why) || !strings.Contains(err.Error(), down) {
				t.Errorf("want %q, got %v", why, err)
			}
		}
		// Nor does a pass that leaves it as it lies settle the doubt.
		for _, p := range []pass{{to: nativeFP8}, {opt: Options{Exclude: []string{down}, Drop: []string{"*.gate_up_proj", "*.o_proj"}}, file: true}} {
			out, _, err := p.run(t, in)
			if _, _, err := (pass{}).run(t, must(out, err)); !errors.Is(err, lowp.ErrUnsupported) {
				t.Errorf("%s, after %v: got %v", why, p, err)
			}
		}
		src := open(t, in)
		must(DequantizeTensor(t.Context(), src, must(src.Tensor(down)), t.TempDir()+"/x.npy", Decoding{}, Options{}))
	}
}

func TestExpertsTakenOnTrustAreWarnedOf(t *testing.T) {
	alone := gptOSSOf(64)
	delete(alone.shapes, gateUp)
	packed := gptOSSOf(64).save(t, map[string]storing{gateUp: asPacked, down: asPacked})
	src, plain := open(t, packed), open(t, gptOSSOf(64).save(t, nil))
	dry, warnings := Options{DryRun: true}, map[string]Report{}
	warnings["taken as the usual [E, N, K]"] = must(Dequantize(t.Context(), open(t, alone.save(t, map[string]storing{down: asPacked})), "", Decoding{}, dry))
	warnings["stay [E, N, K]"] = must(DequantizeTensor(t.Context(), src, must(src.Tensor(down)), "", Decoding{}, dry))
	warnings["stay [E, K, N]"] = must(QuantizeTensor(t.Context(), plain, must(plain.Tensor(down)), "", packExperts, dry))
	warnings[""] = must(Dequantize(t.Context(), src, "", Decoding{}, dry))
	must(0, os.Remove(packed+"/config.json"))
	warnings["are not turned"] = must(Dequantize(t.Context(), open(t, packed), "", Decoding{}, dry))
	for want, r := range warnings {
		if got := strings.Join(r.Warnings, "\n"); !strings.Contains(got, want) || len(r.Warnings) != min(len(want), 1) {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}

func TestALaterPassDoesNotPassOffAnEarlierOne(t *testing.T) {
	after := func(path string, passes ...pass) string {
		for _, p := range passes {
			out, _, err := p.run(t, path)
			path = must(out, err)
		}
		return path
	}
	dense := newOriginal(ofType("llama"), matrices(llama)).save(t, nil)
	mixed := after(dense, pass{to: compressedNVFP4}, pass{to: Target{Format: mx.NVFP4}, opt: only("*.o_proj")})
	experts := gptOSSOf(64).save(t, nil)
	for want, c := range map[string]struct {
		in string
		pass
	}{
		"o_proj.weight: unsupported operation: it would keep": {mixed, pass{to: compressedRows, opt: only("*.mlp")}},
		"no longer describes":           {mixed, pass{opt: only("*.mlp")}},
		"pass them off as [E, K, N]":    {after(experts, pass{to: packExperts, file: true}), pass{to: compressedRows}},
		"will not load the two rightly": {after(experts, pass{to: packExperts}), pass{opt: only(down)}},
	} {
		if _, r, err := c.run(t, c.in); !strings.Contains(fmt.Sprint(r.Warnings, err), want) {
			t.Errorf("want %q, got %q and %v", want, r.Warnings, err)
		}
	}
}

func randomPass(random *rand.Rand, patterns []string, conventions []tensorio.Convention) (p pass) {
	tile := func(rows, cols int) Target {
		return Target{Format: mx.ScaledE4M3, Options: mx.Options{Block: mx.Block{Rows: rows, Cols: cols}}}
	}
	if random.IntN(3) > 0 {
		targets := []Target{
			{Format: mx.FP4}, {Format: mx.NVFP4}, {Format: mx.FP8},
			tile(32, 32), tile(48, 48), tile(16, 64), tile(1, mx.Whole), tile(mx.Whole, 1), tile(mx.Whole, mx.Whole),
		}
		p.to = targets[random.IntN(len(targets))]
		if p.to.Convention = conventions[random.IntN(len(conventions))]; p.to.Convention == tensorio.GPTOSS {
			p.to = packExperts
		}
	}
	switch pattern := []string{patterns[random.IntN(len(patterns))]}; random.IntN(8) {
	case 0, 1, 2:
		p.opt.Include = pattern
	case 3, 4:
		p.opt.Exclude = pattern
	case 5:
		p.opt.Drop = pattern
	}
	p.file = random.IntN(5) == 0
	return p
}

func TestChainsOfPassesKeepTheWeights(t *testing.T) {
	oblong := shapes{"model.layers.0.self_attn.o_proj.weight": {64, 96}, "model.layers.0.mlp.down_proj.weight": {96, 64}}
	linear := []tensorio.Convention{tensorio.Native, tensorio.CompressedTensors, tensorio.CompressedTensors, tensorio.ModelOpt, tensorio.DeepSeek}
	stacked := []tensorio.Convention{tensorio.Native, tensorio.Native, tensorio.GPTOSS, tensorio.GPTOSS, tensorio.CompressedTensors}
	llama4 := gptOSSOf(64)
	llama4.config = ofType("llama4_text")
	for seed, c := range []struct {
		original
		conventions []tensorio.Convention
	}{
		{gptOSSOf(64), stacked}, {gptOSSOf(32), stacked}, {gptOSSOf(96), stacked}, {llama4, linear},
		{newOriginal(ofType("llama"), matrices(llama)), linear},
		{newOriginal(ofType("llama"), with(matrices(llama), oblong)), linear},
		{newOriginal(ofType("mixtral"), matrices(mixture)), linear},
		{newOriginal("{}", with(matrices(llama), oblong)), append(linear, tensorio.GPTOSS, tensorio.GPTOSSOriginal)},
	} {
		random, start, done := rand.New(rand.NewPCG(uint64(seed), 0)), c.save(t, nil), 0
		patterns := []string{"*.mlp", "*.self_attn", "*.o_proj", "*.down_proj", "*.gate_up_proj", "*.w2", "*.experts"}
		patterns = slices.DeleteFunc(patterns, func(p string) bool {
			return !slices.ContainsFunc(open(t, start).Tensors(), func(t tensorio.Tensor) bool { return matches(p, t.Name()) })
		})
		const chains = 5
		for chain := range chains {
			t.Run(fmt.Sprint(seed, " ", chain), func(t *testing.T) {
				path, history := start, []pass{}
				for range 8 {
					p := randomPass(random, patterns, c.conventions)
					out, r, err := p.run(t, path)
					if errors.Is(err, lowp.ErrUnsupported) || errors.Is(err, lowp.ErrOption) {
						continue
					}
					if path, history, done = out, append(history, p), done+1; err == nil {
						err = c.check(t, path)
					}
					if err == nil && !slices.Contains(r.Warnings, keptConfig) {
						err = checkDescribed(t, path)
					}
					if err == nil {
						if out, _, err = (pass{file: true}).run(t, path); err == nil {
							err = c.check(t, out)
						}
					}
					if err != nil {
						t.Fatalf("%v, after %v", err, history)
					}
				}
			})
		}
		if done < 2*chains {
			t.Errorf("only %d passes over model %d were not refused", done, seed)
		}
	}
}

// checkDescribed requires a configuration that names a loader's method to be true of the tensors.
func checkDescribed(t *testing.T, path string) error {
	if _, err := os.Stat(path + "/config.json"); err != nil {
		return nil
	}
	method := quantizationOf(path).Text("quant_method")
	for _, tensor := range open(t, path).Tensors() {
		if isQuantized(tensor) && method != "" && loaders[tensor.Convention()].method != method {
			return fmt.Errorf("%s is stored as %v, and the configuration says %s", tensor.Name(), tensor.Convention(), method)
		}
	}
	return nil
}
