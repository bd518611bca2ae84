package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/describe"
	"github.com/lowp/lowp/tensorio"
)

// defaultName is the name in safetensors of a tensor that came without one.
const defaultName = "tensor"

// plan decides what happens to each tensor, before anything is written.
func (j *job) plan(opt Options) (err error) {
	tensors := j.src.tensors
	if j.report.Warnings, err = opt.check(j.src.String(), tensors); err != nil {
		return err
	}
	if err := j.src.checkUnderstood(opt.Drop); err != nil {
		return err
	}
	j.report.Tensors = make([]Result, len(tensors))
	for i, t := range tensors {
		s := &step{input: input{Tensor: t}, role: roleOf(t), result: &j.report.Tensors[i]}
		*s.result = Result{Name: t.Name(), Shape: t.Shape(), Action: Dropped, From: describe.Tensor(t), BytesIn: t.Size()}
		if matchesAny(opt.Drop, t) {
			continue
		}
		if err := j.decide(s, opt, len(tensors) == 1); err != nil {
			return err
		}
		j.steps = append(j.steps, s)
	}
	warnings, err := j.reconcile(j.steps)
	if err != nil {
		return fmt.Errorf("%v: %w", j.src, err)
	}
	doubts, err := j.src.checkOrders(j.steps)
	if err != nil {
		return err
	}
	j.report.Warnings = append(j.report.Warnings, slices.Concat(warnings, doubts)...)
	j.dropStaleScales()
	for _, s := range j.steps {
		if !s.converted() && s.Encoding() != "" && j.src.kind() != j.kind { // only its own container has its encoding
			s.result.To, s.result.BytesOut = lowp.F32.String(), tensorio.Entry{Type: lowp.F32, Shape: s.Shape()}.Size()
		}
	}
	return nil
}

// decide makes a step a conversion or a copy. A lone tensor is converted or fails.
func (j *job) decide(s *step, opt Options, lone bool) error {
	s.keep("")
	err := s.Err()
	if err != nil && !lone && j.src.kind() != j.kind {
		return fmt.Errorf("%w; it cannot be copied to another kind of file either, so drop it", err)
	}
	included := matchesAny(opt.Include, s.Tensor)
	if s.passedOver = matchesAny(opt.Exclude, s.Tensor) || len(opt.Include) > 0 && !included; s.passedOver {
		return nil
	}
	if err == nil && !lone {
		if _, companion := s.CompanionOf(); companion || !s.Type().IsFloat() && s.Format() == 0 {
			return nil
		}
		if wanted, why := j.wants(s.Tensor, included); !wanted {
			s.keep(why)
			return nil
		}
	}
	if err == nil {
		j.prepare(s)
		s.entry.Name, s.entry.Shape = cmp.Or(s.Name(), defaultName), s.shape()
		if err = s.entry.Check(); err != nil {
			err = fmt.Errorf("%v: %w", s.Tensor, err)
		}
	}
	if errors.Is(err, lowp.ErrUnsupported) && !lone {
		s.keep(cause(s.Tensor, err))
		return nil
	}
	if err != nil {
		return err
	}
	s.result.Action, s.result.To, s.result.BytesOut = j.action(), s.entry.Type.Unpacked().String(), s.entry.Size()
	if s.entry.Format != 0 {
		s.result.To = describe.Format(s.entry.Format, s.entry.Block)
	}
	if s.transposed {
		s.result.Note = "its last two dimensions are swapped, as the loaders expect"
	}
	return nil
}

// keep makes the step a copy.
func (s *step) keep(why string) {
	s.result.Action, s.result.To, s.result.BytesOut, s.result.Note = Copied, s.result.From, s.Size(), why
}

func (s *step) converted() bool {
	return s.result.Action == Quantized || s.result.Action == Dequantized
}

// staysQuantized reports whether the step copies a tensor that the source had
// quantised, and that therefore still needs the source's configuration.
func (s *step) staysQuantized() bool { return s.result.Action == Copied && isQuantized(s.Tensor) }

func (s *step) staysNative() bool { return s.staysQuantized() && s.Convention() == tensorio.Native }

func isQuantized(t tensorio.Tensor) bool { return t.Format() != 0 || t.Encoding() != "" }

// dropStaleScales leaves out the activations' scales and the markers that belong
// to a quantisation which the output no longer has.
func (j *job) dropStaleScales() {
	remain := map[string]bool{}
	for _, s := range j.steps {
		if s.staysQuantized() {
			remain[s.Name()], remain[""] = true, true // "" stands for the model
		}
	}
	j.steps = slices.DeleteFunc(j.steps, func(s *step) bool {
		weight, companion := s.CompanionOf()
		if !companion || remain[weight] || s.converted() {
			return false
		}
		s.result.Action, s.result.To, s.result.BytesOut, s.result.Note = Dropped, "", 0, "it belongs to the old quantisation"
		return true
	})
}
