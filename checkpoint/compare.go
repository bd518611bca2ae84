package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/files/describe"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Comparison says how far one model is from another.
type Comparison struct {
	Pass    bool         `json:"pass"` // every tensor does
	Tensors []Difference `json:"tensors"`
	SQNR    Float        `json:"sqnr_db"` // of the tensors that differ, together
}

// A Difference is one tensor's line in a [Comparison].
type Difference struct {
	Name      string `json:"name"`
	Shape     []int  `json:"shape"`
	Got       string `json:"got,omitempty"`  // a type or a format; empty if the tensor is missing
	Want      string `json:"want,omitempty"` // likewise
	Pass      bool   `json:"pass"`
	Different int64  `json:"different"`       // elements whose values differ
	MaxAbs    Float  `json:"max_abs"`         // the largest |got - want|
	SQNR      Float  `json:"sqnr_db"`         // with want as the signal
	Error     string `json:"error,omitempty"` // why the two cannot be compared
}

// Compare checks each tensor of got against that of want with the same name. One
// that only one side has, or that has another shape, fails. Quantised tensors stand
// for their values in float32, and activations' scales are passed over.
//
// Under a nil tolerance or [golden.Bits], tensors of one plain type must have the
// same bits, and others the same values. [golden.MERE] and [golden.Verifier] judge a
// tensor as a whole, and so hold it in memory. Of opt, the patterns choose the tensors.
func Compare(ctx context.Context, got, want *tensorio.File, tolerance golden.Tolerance, opt Options) (Comparison, error) {
	pairs, err := pairUp(got, want, opt)
	if err != nil {
		return Comparison{}, err
	}
	var total int64
	for _, pair := range pairs {
		if pair.Error == "" {
			total += pair.got.Size()
		}
	}
	ctx, p, err := newPool(ctx, total, opt)
	if err != nil {
		return Comparison{}, err
	}
	p.elementBytes = 2 * (4 + 8) // each side as it is read, and in float64
	c, all := Comparison{Pass: true, Tensors: []Difference{}}, mx.Loss{}
	for _, pair := range pairs {
		loss := mx.Loss{Signal: math.NaN(), Noise: math.NaN()}
		if pair.Error == "" {
			if loss, err = pair.compare(ctx, p, tolerance); err != nil {
				return Comparison{}, err
			}
		}
		if pair.SQNR = Float(loss.SQNR()); pair.Different > 0 {
			all = all.Add(loss)
		}
		c.Pass, c.Tensors = c.Pass && pair.Pass, append(c.Tensors, pair.Difference)
	}
	c.SQNR = Float(all.SQNR())
	return c, nil
}

// A pair is the two tensors of one name.
type pair struct {
	Difference
	got  input // in want's order
	want tensorio.Tensor
	mu   sync.Mutex
}

func pairUp(gotFile, wantFile *tensorio.File, opt Options) (pairs []*pair, err error) {
	var sides [2]source
	var named [2]map[string]tensorio.Tensor
	var names []string
	for i, f := range []*tensorio.File{wantFile, gotFile} {
		if sides[i], err = wholeFile(f); err != nil {
			return nil, err
		}
		if err := sides[i].checkUnderstood(opt.Drop); err != nil {
			return nil, err
		}
		named[i] = map[string]tensorio.Tensor{}
		for _, t := range sides[i].tensors {
			if _, companion := t.CompanionOf(); companion || matchesAny(opt.Drop, t) || matchesAny(opt.Exclude, t) || len(opt.Include) > 0 && !matchesAny(opt.Include, t) {
				continue
			}
			if _, seen := named[0][t.Name()]; !seen {
				names = append(names, t.Name())
			}
			named[i][t.Name()] = t
		}
	}
	if _, err := opt.check(sides[0].String(), slices.Concat(sides[0].tensors, sides[1].tensors)); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%w: there is no tensor to compare", lowp.ErrOption)
	}
	for _, name := range names {
		want, hasWant := named[0][name]
		got, hasGot := named[1][name]
		p := &pair{Difference: Difference{Name: name, Shape: want.Shape(), Got: describe.Tensor(got), Want: describe.Tensor(want)}}
		p.got, p.want = input{got, sides[1].lies[name].opposes(sides[0].lies[name].order), want.Block()}, want
		switch err := cmp.Or(got.Err(), want.Err()); {
		case !hasGot:
			p.Error = "it is missing"
		case !hasWant:
			p.Error, p.Shape = "it is not wanted", got.Shape()
		case err != nil:
			p.Error = err.Error()
		case !slices.Equal(p.got.shape(), want.Shape()):
			p.Error = fmt.Sprintf("its shape is %v", got.Shape())
		}
		pairs = append(pairs, p)
	}
	return pairs, nil
}

func (p *pair) compare(ctx context.Context, workers *pool, tolerance golden.Tolerance) (mx.Loss, error) {
	block := anyBlock
	switch tolerance.(type) {
	case golden.MERE, golden.Verifier:
		block = wholeTensor
	}
	p.Pass = true
	return workers.sum(ctx, p.got, block, func(buf *scratch, gotBand band) (mx.Loss, error) {
		wantBand, err := bandOf(p.want, gotBand.Rectangle)
		if err != nil {
			return mx.Loss{}, err
		}
		got, gotErr := gotBand.read(&buf.source)
		want, wantErr := wantBand.read(&buf.check)
		if err := cmp.Or(gotErr, wantErr); err != nil {
			return mx.Loss{}, err
		}
		m, err := measure(got, want, buf)
		if err != nil {
			return mx.Loss{}, err
		}
		sameType := got.Type() == want.Type()
		pass := sameType && bytes.Equal(got.Bytes(), want.Bytes())
		_, bits := tolerance.(golden.Bits)
		if (bits || tolerance == nil) && (m.different > 0 || !sameType || isQuantized(p.got.Tensor) || isQuantized(p.want)) {
			pass = m.different == 0
		} else if !pass && p.passing() {
			r, err := golden.Compare(got, want, golden.CompareOptions{Tolerance: tolerance})
			if pass = r.Pass; err != nil {
				return mx.Loss{}, fmt.Errorf("%s: %w", p.Name, err)
			}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.Pass, p.Different, p.MaxAbs = p.Pass && pass, p.Different+m.different, max(p.MaxAbs, Float(m.maxAbs))
		return m.Loss, nil
	})
}

func (p *pair) passing() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.Pass
}

// A distance is how far one band is from another.
type distance struct {
	mx.Loss
	different int64
	maxAbs    float64
}

// measure compares values in float64. Two NaNs are equal.
func measure(got, want lowp.Matrix, buf *scratch) (d distance, err error) {
	wideGot, wideWant := buf.codes.matrix(lowp.F64, got.Rows(), got.Cols()), buf.scales.matrix(lowp.F64, got.Rows(), got.Cols())
	one := cvt.Options{Workers: 1}
	if err := cmp.Or(cvt.Matrix(wideGot, got, lowp.Mode{}, one), cvt.Matrix(wideWant, want, lowp.Mode{}, one)); err != nil {
		return d, err
	}
	wanted := native.Slice[float64](wideWant.Bytes())
	for i, x := range native.Slice[float64](wideGot.Bytes()) {
		y := wanted[i]
		if math.Abs(y) <= math.MaxFloat64 {
			d.Signal += float64(y * y)
		}
		if x != y && !(math.IsNaN(x) && math.IsNaN(y)) {
			d.different, d.maxAbs, d.Noise = d.different+1, max(d.maxAbs, math.Abs(x-y)), d.Noise+float64((x-y)*(x-y))
		}
	}
	d.Elements = int64(len(wanted))
	return d, nil
}
