package tensorio

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// A claim is a form's attempt to explain an array as a tensor's codes. The
// form is a copy, which its hooks may amend.
type claim struct {
	form
	*joiner
	convention Convention
	name       string // of the tensor
	settings   func() settings

	codeArray, scaleArray, globalArray *array   // the last two are nil if they are missing
	more                               []*array // further parts, such as a marker
	shape                              []int    // replaces the shape that the codes imply
	marker                             string   // what the file's metadata says of the tensor
	refusal                            error
}

// recognise returns the tensor whose codes a is, under the given settings. It
// passes over the forms that the first release did not read, unless recent is set.
func (j *joiner) recognise(a *array, settings func() settings, recent bool) Tensor {
	var c *claim // made once, since a checkpoint can have a million arrays
	for id := len(conventions) - 1; id >= 0; id-- {
		for i := range conventions[id].forms {
			f := &conventions[id].forms[i]
			name, ok := f.codes.owner(a.name)
			if !ok || f.recordedOnly || f.dtypes != nil && !slices.Contains(f.dtypes, a.dtype) || !recent && f.isRecent(Convention(id)) {
				continue
			}
			if f.alone == nil && j.part(f.scales, name) == nil && j.part(f.global, name) == nil {
				continue
			}
			if c == nil {
				c = new(claim)
			}
			*c = j.newClaim(Convention(id), f, a, name)
			c.settings = settings
			if (c.scaleArray != nil || c.globalArray != nil || c.alone(c)) && (f.match == nil || f.match(c)) {
				return c.tensor()
			}
		}
	}
	return plainTensor(a)
}

// isRecent reports whether the names of a form of the given convention meant nothing to the first release.
func (f *form) isRecent(of Convention) bool { return f.recent || of > GGML }

func (j *joiner) newClaim(id Convention, f *form, codes *array, name string) claim {
	return claim{form: *f, joiner: j, convention: id, name: name, codeArray: codes, scaleArray: j.part(f.scales, name), globalArray: j.part(f.global, name)}
}

// part returns the array that is the given part of a tensor, or nil if there is
// none or lowp's metadata gives it to another.
func (j *joiner) part(p pattern, tensor string) *array {
	if name := p.of(tensor); name != "" && !j.described[j.stored[name]] {
		return j.stored[name]
	}
	return nil
}

// refuse makes the tensor one that lowp does not decode. It returns true, as a
// match does that has recognised the tensor.
func (c *claim) refuse(format string, args ...any) bool {
	c.refusal = cmp.Or(c.refusal, fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), lowp.ErrUnsupported))
	return true
}

// bare returns the tensor with its parts gathered, and nothing yet known of its format.
func (c *claim) bare() Tensor {
	t := plainTensor(c.codeArray)
	t.name, t.err, t.origin = c.name, nil, &origin{convention: c.convention, recent: c.isRecent(c.convention), marker: c.marker}
	for _, a := range append([]*array{c.scaleArray, c.globalArray}, c.more...) {
		if a != nil {
			t.origin.parts = append(t.origin.parts, c.stored[a.name]) // as stored, whatever shape a hook gave it
		}
	}
	return t
}

func (c *claim) tensor() Tensor {
	if c.unserved != "" {
		c.refuse("cannot decode %s", c.unserved)
	}
	t := c.bare()
	if c.refusal != nil {
		t.err = t.errorf("%w", c.refusal)
		return t
	}
	if len(c.formats) > 0 {
		t = c.firstFit(t)
	}
	if t.err == nil && c.finish != nil {
		t = c.finish(c, t)
	}
	return t
}

// firstFit returns the tensor in the first of the form's formats that fits. If
// none does, the error is that of the likeliest.
func (c *claim) firstFit(bare Tensor) Tensor {
	var likeliest Tensor
	var typed bool // the likeliest has scales of the right type
	for _, format := range c.formats {
		if !c.packing.holds(c.codeArray, format.Element()) && c.packing != inBlocks || c.globalArray != nil && !isTwoLevel(format) {
			continue
		}
		t := c.fit(bare, format)
		if t.err == nil {
			return t
		}
		if _, ok := c.scaleType(format); likeliest.codes == nil || ok && !typed {
			likeliest, typed = t, ok
		}
	}
	switch a := c.codeArray; {
	case likeliest.codes != nil:
		return likeliest
	case c.globalArray != nil:
		bare.err = broken(bare, "it has the global scale %q, but is no NVFP4", c.globalArray.name)
	case slices.Contains(fp8Dtypes, a.dtype):
		bare.err = bare.errorf("cannot decode %s with scales: %w", a.dtype, lowp.ErrUnsupported)
	default:
		bare.err = broken(bare, "it has the scales %q, but is %s and not FP8", c.scales.of(c.name), a.dtype)
	}
	return bare
}

// scaleType returns the type of the stored scales, and whether the format can have them.
func (c *claim) scaleType(format mx.Format) (lowp.Type, bool) {
	if c.scaleArray == nil {
		return 0, false
	}
	typ, want := c.scaleArray.typ, format.Scale()
	switch {
	case typ == lowp.U8 && want == lowp.E4M3 && c.packing == inWords: // MLX has no dtype for either kind of scale
		typ = lowp.E4M3
	case typ == lowp.U8:
		typ = lowp.E8M0
	}
	return typ, typ == want || want == lowp.F32 && (typ == lowp.BF16 || typ == lowp.F16 || typ == lowp.E8M0 && c.e8m0Tiles)
}

// fit finishes a scaled tensor with the first block that explains the shape of its scales.
func (c *claim) fit(t Tensor, format mx.Format) Tensor {
	var err error
	if t.typ, t.shape = format.Element(), c.shape; c.shape == nil {
		if t.shape, t.data, err = c.packing.unpack(c.codeArray, t.typ); err != nil {
			t.shape, t.err = c.codeArray.shape, broken(t, "%v", err)
			return t
		}
	}
	blocks := c.blocksOf(format)
	s := &scaling{format: format, grid: gridOf(t.shape, blocks[0]), divides: c.divides}
	t.scaling = s
	var typed bool
	s.scaleType, typed = c.scaleType(format)
	switch stored := c.scaleArray; {
	case stored == nil:
		t.err = c.missing(t, "its scales, %q, are missing", c.scales)
	case !typed:
		t.err = broken(t, "its scales, %q, are %s, but %v has scales of %v", stored.name, stored.dtype, format, format.Scale())
	default:
		if t.err = c.attachGlobal(t); t.err == nil && !slices.ContainsFunc(blocks, func(b mx.Block) bool { return c.attachScales(t, b) }) {
			order := map[bool]string{true: ", swizzled as 128x4"}[c.swizzled]
			t.err = broken(t, "its scales, %q, have shape %v, which does not fit %v of shape %v in blocks of %s%s",
				stored.name, c.stored[stored.name].shape, format, t.shape, strings.Trim(fmt.Sprint(blocks), "[]"), order)
		}
	}
	return t
}

// blocksOf returns the blocks to try, of which there is at least one.
func (c *claim) blocksOf(format mx.Format) []mx.Block {
	b := format.Block()
	switch {
	case c.blocks != nil && (format.Scale() == lowp.F32 || len(c.formats) == 1):
		return c.blocks(c)
	case c.packing == downColumns:
		b.Rows, b.Cols = b.Cols, b.Rows
	}
	return []mx.Block{b}
}

// attachScales reports whether the stored scales are those of the given block, and if so gives them to t.
func (c *claim) attachScales(t Tensor, block mx.Block) bool {
	stored, shape, g := c.scaleArray, scaleShape(t.shape, block), gridOf(t.shape, block)
	var fits bool
	switch {
	case c.packing == inWords && t.Cols()%block.Cols != 0:
	case c.swizzled:
		stored, fits = unswizzle(stored, shape)
	case block == wholeTensor && stored.count() == 1:
		g, fits = wholeGrid(t.shape), true
	default:
		// A dimension that one block spans may be left out.
		for _, size := range []int{block.Cols, block.Rows} {
			if n := len(shape); size != mx.Whole || n <= len(stored.shape) || shape[n-1] != 1 {
				break
			}
			shape = shape[:len(shape)-1]
		}
		fits = slices.Equal(shape, stored.shape)
	}
	if fits {
		t.scaling.grid, t.scaling.scales = g, stored.data
	}
	return fits
}

// attachGlobal gives t NVFP4's global scale: one value, or one for each index of
// the outermost dimension of a stack.
func (c *claim) attachGlobal(t Tensor) error {
	global := c.globalArray
	switch {
	case !isTwoLevel(t.Format()) || global == nil && c.globalOptional:
		return nil
	case global == nil:
		return c.missing(t, "its global scale, %q, is missing", c.global)
	}
	count := global.count()
	perExpert := len(t.shape) > 2 && count > 1 && count == int64(t.shape[0])
	if global.typ != lowp.F32 || count != 1 && !perExpert {
		return broken(t, "its global scale, %q, is %s %v, not one F32 or one per expert", global.name, global.dtype, global.shape)
	}
	t.scaling.global, t.scaling.globalRows = global.data, max(t.Rows()/int(count), 1)
	return nil
}

// missing returns the error about a part that is not there, which may be in another shard.
func (c *claim) missing(t Tensor, format string, part pattern) error {
	name := part.of(c.name)
	return cmp.Or(c.inAnotherShard(t, name), broken(t, format, name))
}

func broken(t Tensor, format string, args ...any) error {
	return t.errorf("%w", malformed(format, args...))
}

// fromGGML returns a GGUF tensor.
func (j *joiner) fromGGML(a *array) Tensor {
	kind := ggmlTypes[a.ggmlID]
	if kind.decode == nil && kind.format == 0 {
		return plainTensor(a)
	}
	c := j.newClaim(GGML, &conventions[GGML].forms[0], a, a.name)
	// Under another type, P.scale is a parameter of the model and no part of the weight.
	if c.globalOptional = true; kind.format != mx.NVFP4 || !strings.HasSuffix(a.name, ".weight") {
		c.globalArray = nil
	}
	t := c.bare()
	if kind.decode != nil {
		return t.decodedBy(kind.name, a.shape, kind.values(a.data))
	}
	t.typ, t.data = lowp.E2M1x2, kind.codes(a.data)
	t.scaling = &scaling{format: kind.format, grid: gridOf(a.shape, kind.format.Block()), scales: kind.scales(a.data), scaleType: kind.format.Scale()}
	t.err = c.attachGlobal(t)
	return t
}
