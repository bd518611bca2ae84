package matmul

import (
	"context"
	"slices"
)

// A Route is a way to sum a product.
type Route struct {
	Name string
	// Suits looks at the problem's shapes, types and ranges, and at the CPU. Nil suits all.
	// Routes whose bits differ must not be told apart by the number of workers.
	Suits func(*Problem) bool
	// Plan may still return nil, if it has to read the elements to know. It writes nothing to D.
	Plan func(context.Context, *Problem) Plan
	// ReadsPanels says that Plan takes a B that is held in panels. For other routes it is unpacked first.
	ReadsPanels bool
}

// A Plan is a problem cut into tasks, which are mostly tiles of D. It owns what they share.
type Plan interface {
	Tasks() int
	// Do runs a task, and may give up once ctx has ended. Tasks run on any goroutine, and one may wait for earlier ones.
	Do(ctx context.Context, task int)
	// Release ends the plan's use, and lets go of the caller's matrices.
	Release()
}

// fast has the routes of gemm.Fast.
var fast = []Route{
	{"row-runs", needsRowRuns, planRowRuns, true},
	{"float64", needsFloat64, planFloat64, false},
	{"panel-int", suitsPanelInts, planPanelInts, true},
	{"panel-float", suitsPanelFloats, planPanelFloats, true},
	{"gemv", suitsGEMV, planGEMV, false},
	{"block-int-shared", suitsBlockIntSlabs, sharingB(planBlockInt), false},
	{"block-int", suitsBlockInt, alone(planBlockInt), false},
	{"float32-shared", suitsFloat32Slabs, sharingB(planFloat32), false},
	{"float32", nil, alone(planFloat32), false},
}

// Exact has the route of gemm.Exact.
var Exact = []Route{{Name: "exact", Plan: planExact}}

// Tables are the routes that a back end can add to.
type Tables struct{ Fast, Integer []Route }

var usual = Tables{fast, []Route{{"panel-int32", suitsPanelInt32, planInt32, true}, {"int32", nil, planInt32, false}}}

type (
	tablesKey struct{}
	traceKey  struct{}
)

// WithMatrixUnit returns a context under which a back end's route comes before the others that sum in float32.
func WithMatrixUnit(ctx context.Context, floats Route) context.Context {
	return context.WithValue(ctx, tablesKey{}, Tables{slices.Concat(fast[:2], []Route{floats}, fast[2:]), usual.Integer})
}

// TablesOf returns the routes under a context.
func TablesOf(ctx context.Context) Tables {
	if tables, ok := ctx.Value(tablesKey{}).(Tables); ok {
		return tables
	}
	return usual
}

// Trace returns a context under which each product tells a test the name of its route, from any goroutine.
func Trace(ctx context.Context, taken func(route string)) context.Context {
	return context.WithValue(ctx, traceKey{}, taken)
}

func trace(ctx context.Context, route string) {
	if taken, ok := ctx.Value(traceKey{}).(func(string)); ok {
		taken(route)
	}
}

var unpacked pool[[]byte]

// plan surveys the operands, and returns the plan of the first route that takes p, or nil if D is empty.
func (p *Problem) plan(ctx context.Context) Plan {
	if p.M == 0 || p.N == 0 {
		return nil
	}
	p.A.Survey(p.Share)
	p.B.Survey(p.Share)
	for _, r := range p.Routes {
		if r.Suits != nil && !r.Suits(p) {
			continue
		}
		if p.B.Panels != nil && !r.ReadsPanels {
			p.unpacked = unpacked.get()
			p.B = p.B.Unpacked(p.unpacked, p.Share)
		}
		if plan := r.Plan(ctx, p); plan != nil {
			trace(ctx, r.Name)
			return plan
		}
	}
	return nil
}
