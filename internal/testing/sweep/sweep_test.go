// Package sweep calls every exported function and method with arguments that
// are right, nearly right and arbitrary, and checks what must hold for all of
// them: a result or an error, and no write outside the output.
//
// A panic in a worker goroutine or a hang ends the process. Run that operation
// again with -rapid.log, and the last line logged is the call.
package sweep

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/tensorio"
)

const (
	patience      = 2 * time.Minute // for a call that should take milliseconds
	maxAllocation = 256 << 20       // bytes in one call; no operand has more than maxArena
)

// causes are the errors that the documentation names.
var causes = []error{
	lowp.ErrShape, lowp.ErrType, lowp.ErrOverlap, lowp.ErrOption, lowp.ErrValue, lowp.ErrUnsupported,
	accel.ErrReleased, tensorio.ErrMalformed, fs.ErrNotExist, fs.ErrExist, fs.ErrClosed, context.Canceled,
	strconv.ErrSyntax, strconv.ErrRange,
}

func TestSweep(t *testing.T) {
	draws := drawsEach(t)
	files := newSandbox(t)
	for _, op := range operations() {
		t.Run(op.name, func(t *testing.T) {
			setFlag(t, "rapid.checks", strconv.Itoa(op.calls(draws)))
			var calls, failures int
			prop.Check(t, func(t *rapid.T) {
				d := &draw{t: t, files: files}
				if calls++; d.try(op, d.arguments(op)) != nil {
					failures++
				}
			})
			if op.canFail() && calls >= 100 && (failures < calls/25 || calls-failures < calls/10) {
				t.Errorf("%d of %d calls failed, which is no fair mix", failures, calls)
			}
		})
	}
}

// drawsEach returns the number of calls for each operation, which -rapid.checks overrides.
func drawsEach(t *testing.T) int {
	setFlag(t, "rapid.nofailfile", "true")
	switch checks := flag.Lookup("rapid.checks"); {
	case checks.Value.String() != checks.DefValue:
		return checks.Value.(flag.Getter).Get().(int)
	case os.Getenv("LOWP_LONG") == "1":
		return 10000
	}
	return 200
}

func setFlag(t *testing.T, name, value string) {
	before := flag.Lookup(name).Value.String()
	if err := flag.Set(name, value); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = flag.Set(name, before) })
}

// An argument is a value that can be set, and whether the call may write through it.
type argument struct {
	reflect.Value
	output bool
}

func (d *draw) validArguments(op operation) []argument {
	args, given := make([]argument, op.f.Type().NumIn()), op.recipe(d)
	for i := range args {
		args[i].Value = reflect.New(op.f.Type().In(i)).Elem()
		if len(given) > 0 && args[i].take(given[0]) {
			given = given[1:]
		} else {
			d.setUsual(args[i].Value)
		}
	}
	if len(given) > 0 {
		d.t.Fatalf("no parameter takes the recipe's %T", given[0])
	}
	return args
}

// arguments draws a valid call, and then mostly spoils it.
func (d *draw) arguments(op operation) []argument {
	d.onDevice = strings.HasPrefix(op.name, "accel.") && d.oneIn(2)
	args := d.validArguments(op)
	const arbitrary = -1
	faults := pick(d, 0, 1, 1, 2, 0, arbitrary)
	for i := op.kept; i < len(args) && faults == arbitrary; i++ {
		if d.setUsual(args[i].Value); d.oneIn(2) {
			d.spoil(args[i].Value)
		}
	}
	for ; faults > 0 && op.kept < len(args); faults-- {
		d.spoil(pick(d, args[op.kept:]...).Value)
	}
	return args
}

// take sets the argument to a recipe's value, if that is of its type.
func (a *argument) take(x any) bool {
	o, output := x.(out)
	if output {
		x = o.value
	}
	if !reflect.TypeOf(x).AssignableTo(a.Type()) {
		return false
	}
	a.Set(reflect.ValueOf(x))
	a.output = output
	return true
}

// try makes a call, checks all that it may and may not do, and returns its error.
func (d *draw) try(op operation, args []argument) error {
	shown := d.showEach(args)
	call := op.name + "(" + strings.Join(shown, ", ") + ")"
	d.t.Log(call)
	outputs := outputRows(args)
	d.snapshot()

	var results []reflect.Value
	var fault error
	d.withAnyKernels(func() { results, fault = watch(call, op.f, args) })
	if fault != nil {
		d.t.Fatalf("%s: %v", call, fault)
	}
	err := errorOf(results)
	if err == nil || errors.Is(err, context.Canceled) {
		d.allow(outputs)
	}
	faults := []error{d.strayWrite()}
	if !op.isJSON() {
		faults = append(faults, checkCause(err))
	}
	for i, now := range d.showEach(args) {
		if now != shown[i] && (!args[i].output || err != nil && !op.isJSON()) {
			faults = append(faults, fmt.Errorf("argument %d became %s", i, now))
		}
	}
	for _, result := range results {
		if err == nil {
			faults = append(faults, d.use(result, op.returnsError()))
		}
	}
	if op.takesPath() {
		faults = append(faults, d.files.strayFiles(outputPaths(args), err == nil))
	}
	if fault := errors.Join(faults...); fault != nil {
		d.t.Fatalf("%s returned the error %v:\n%v", call, err, fault)
	}
	return err
}

// withAnyKernels calls f under one of the machine's sets of kernels.
func (d *draw) withAnyKernels(f func()) {
	var levels []*kernel.CPU
	kernel.Each(func(l *kernel.CPU) { levels = append(levels, l) })
	chosen := levels[len(levels)-1-d.between(0, 11)%len(levels)] // the draw is the same on every machine
	kernel.Each(func(l *kernel.CPU) {
		if l == chosen {
			f()
		}
	})
}

// watch calls f, and reports a panic, a hang or a giant allocation.
func watch(call string, f reflect.Value, args []argument) (results []reflect.Value, fault error) {
	defer time.AfterFunc(patience, func() { debug.SetTraceback("all"); panic(call + " hangs") }).Stop()
	defer func(before uint64) {
		if p := recover(); p != nil {
			fault = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		} else if n := allocated() - before; n > maxAllocation {
			fault = fmt.Errorf("it allocated %d bytes", n)
		}
	}(allocated())
	var values []reflect.Value
	for _, a := range args {
		values = append(values, a.Value)
	}
	if f.Type().IsVariadic() {
		return f.CallSlice(values), nil
	}
	return f.Call(values), nil
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func errorOf(results []reflect.Value) error {
	if n := len(results); n > 0 && results[n-1].Type() == reflect.TypeFor[error]() {
		err, _ := reflect.TypeAssert[error](results[n-1])
		return err
	}
	return nil
}

func checkCause(err error) error {
	_, system := errors.AsType[syscall.Errno](err)
	_, vendor := errors.AsType[ascend.Status](err)
	switch {
	case err == nil:
	case strings.Contains(err.Error(), "(PANIC="):
		return errors.New("making the message panicked")
	case !system && !vendor && !slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }):
		return errors.New("it wraps no documented cause")
	}
	return nil
}

// use does with a result what a caller would. One that came with a nil error must be valid.
func (d *draw) use(result reflect.Value, vouched bool) error {
	switch x := result.Interface().(type) {
	case lowp.Operand:
		if vouched {
			return x.Check()
		}
	case accel.Backend:
		if _, err := x.Alloc(lowp.F32, 1, 1); err != nil {
			return checkCause(err)
		}
	case io.Closer:
		return x.Close()
	case cmp.Option:
		a, b := d.shaped(2, 3), d.shaped(2, 3)
		cmp.Equal([]any{a, a, 1.5}, []any{d.spoilMatrix(a), b, 2.5}, x)
	}
	if result.Kind() == reflect.Pointer && result.MethodByName("Example").IsValid() {
		return drawExample(result.MethodByName("Example"))
	}
	return nil
}

// drawExample runs one of lowptest's generators. Given bad arguments it has to
// fail the test that draws from it, which here rapid turns into a panic.
func drawExample(example reflect.Value) (err error) {
	defer func() {
		if p := recover(); p != nil && !strings.Contains(fmt.Sprint(p), "lowptest") {
			err = fmt.Errorf("its generator panics: %v", p)
		}
	}()
	example.Call([]reflect.Value{reflect.ValueOf(1)})
	return nil
}
