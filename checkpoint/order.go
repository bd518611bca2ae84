package checkpoint

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/tensorio"
)

// This file tracks which way round gpt-oss's stacks of experts lie. A square one
// does not show it, and a pass may turn, drop or requantise whatever else did. So
// every pass notes the order of every stack in its output, copies included.

// An order is a stack's [tensorio.Tensor.Axes], or empty.
type order string

const (
	plainOrder  order = "EKN" // as transformers keeps floats
	packedOrder order = "ENK" // as it keeps MXFP4
	lostOrder   order = "E??" // noted of a stack in doubt, since what raised the doubt may be left behind
)

func (o order) String() string { return "[" + strings.Join(strings.Split(string(o), ""), ", ") + "]" }

// A lie is what is known of a stack's order.
type lie struct {
	order   order
	assumed bool   // only its convention speaks for the order
	doubt   string // why a stack of a gpt-oss model has no order
}

// opposes reports whether both orders are known, and differ.
func (l lie) opposes(o order) bool { return l.order != "" && o != "" && l.order != o }

// gptossExperts matches the stacks of experts of gpt-oss, as transformers names them.
var gptossExperts = regexp.MustCompile(`\.experts\.(gate_up|down)_proj$`)

func isGPTOSSStack(t tensorio.Tensor) bool {
	return strings.HasSuffix(t.Name(), "_proj") && len(t.Shape()) == 3 && gptossExperts.MatchString(t.Name())
}

// liesOf returns how the stacks among some tensors of f lie, by name.
func (m model) liesOf(f *tensorio.File, tensors []tensorio.Tensor) map[string]lie {
	lies := map[string]lie{}
	for _, t := range tensors {
		if isGPTOSSStack(t) {
			lies[t.Name()] = m.lieOf(f, t)
		}
	}
	return lies
}

// lieOf goes by the stack's own shape, then by its note, then by the layer's other stack.
//
// Stacks with no notes were never turned by lowp, so a layer's two lie alike: the
// first release swapped nothing, and nor does a pass that sees no configuration.
// Whatever their convention, that may be either way.
func (m model) lieOf(f *tensorio.File, t tensorio.Tensor) lie {
	if o := m.orderByShape(t); o != "" {
		return lie{order: o}
	}
	if o := order(t.Axes()); o == plainOrder || o == packedOrder {
		return lie{order: o}
	} else if o != "" {
		return lie{doubt: fmt.Sprintf("the file gives its axes as %q", t.Axes())}
	}
	if m.kind != "gpt_oss" {
		return lie{}
	}
	layer, name := splitModule(t.Name())
	sibling, _ := f.Tensor(layer + map[string]string{"down_proj": "gate_up_proj", "gate_up_proj": "down_proj"}[name])
	told, usual := lie{order: m.orderByShape(sibling)}, usualOrder(t)
	switch {
	case sibling.Axes() != "":
		return lie{doubt: sibling.Name() + " may have been turned without it"}
	case told.opposes(usual) && told.order == usualOrder(sibling): // or each is as its own convention has it
		return lie{doubt: fmt.Sprintf("its convention says %v, but %s is %v", usual, sibling.Name(), told.order)}
	case told.order != "":
		return told
	case usual == "":
		return lie{doubt: "the native convention has either, and no shape tells by config.json's hidden_size"}
	}
	return lie{order: usual, assumed: true}
}

// orderByShape finds the hidden size, which is K in gate_up_proj and N in down_proj.
func (m model) orderByShape(t tensorio.Tensor) order {
	shape := t.Shape()
	switch {
	case m.kind != "gpt_oss" || !isGPTOSSStack(t) || shape[1] == shape[2] || !slices.Contains(shape[1:], m.hidden):
		return ""
	case (shape[1] == m.hidden) == strings.HasSuffix(t.Name(), ".down_proj"):
		return packedOrder
	}
	return plainOrder
}

// usualOrder returns the order in which other programs keep a stack that is stored as t is.
func usualOrder(t tensorio.Tensor) order {
	switch {
	case t.Convention() == tensorio.GPTOSS:
		return packedOrder
	case t.Convention() == tensorio.Native && isQuantized(t):
		return ""
	}
	return plainOrder
}

// turn has a stack written in the given order. A lone tensor stays as it lies.
func (s source) turn(st *step, to order) {
	if l, isStack := s.lies[st.Name()]; isStack {
		st.wanted, st.transposed = to, s.whole && l.opposes(to)
	}
}

// checkOrders refuses to convert a model's stack that might come out the wrong way
// round, and warns once of each kind of those that are taken on trust.
func (s source) checkOrders(steps []*step) (warnings []string, err error) {
	var assumed, unturned bool
	for _, st := range steps {
		if !st.converted() || st.wanted == "" {
			continue
		}
		switch l := s.lies[st.Name()]; {
		case l.doubt != "" && s.whole:
			return nil, fmt.Errorf("%v: %w: nothing says whether these experts are %v or %v: %s; start again from the original model, or convert the tensor alone, as it lies",
				st.Tensor, lowp.ErrUnsupported, plainOrder, packedOrder, l.doubt)
		case l.assumed && s.whole && !assumed:
			assumed, warnings = true, append(warnings, fmt.Sprintf("no shape says which way round experts such as %s lie, so they are taken as the usual %v", st.Name(), l.order))
		case st.transposed || l.order == st.wanted || unturned:
		case l.order != "":
			unturned, warnings = true, append(warnings, fmt.Sprintf("a lone tensor is not turned, so the experts stay %v, where gpt-oss's loaders want %v", l.order, st.wanted))
		case s.model.kind == "" && usualOrder(st.Tensor) != st.wanted:
			unturned, warnings = true, append(warnings, fmt.Sprintf("with no config.json that says gpt_oss, the experts are not turned, though transformers keeps its plain ones as %v and packed ones as %v", plainOrder, packedOrder))
		}
	}
	return warnings, nil
}

// axesAfter returns the order of each stack in the output.
func (s source) axesAfter(steps []*step) map[string]string {
	axes := map[string]string{}
	for _, st := range steps {
		if st.converted() && st.transposed {
			axes[st.Name()] = string(st.wanted)
		} else if o := s.lies[st.Name()].order; o != "" {
			axes[st.Name()] = string(o)
		} else if s.lies[st.Name()].doubt != "" {
			axes[st.Name()] = string(lostOrder)
		}
	}
	return axes
}
