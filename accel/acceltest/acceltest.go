// Package acceltest is the conformance suite for an [accel.Backend]. The author
// of a back end calls it from one test:
//
//	func TestConformance(t *testing.T) {
//		acceltest.Run(t, open(t), acceltest.Options{})
//	}
//
// Conversion, quantisation and dequantisation must give the CPU's bits. A
// product must lie inside the bound of the back end's stated accumulator, and
// equal the exact one where no order of summation could round. A back end may
// refuse any request, provided that Supports says so too. A later release may
// check more, but only what package accel promises.
package acceltest

import (
	"errors"
	"testing"

	"github.com/lowp/lowp/accel"
)

// Options holds the choices of [Run]. The zero value takes a few seconds on a CPU.
type Options struct {
	// Thorough tries many more combinations of types, modes, shapes and values.
	Thorough bool
	// Exhaustive converts all 2^32 float32 values to each float type of at most 16 bits.
	Exhaustive bool
}

// Run checks b in subtests of t. It leaves b open.
func Run(t *testing.T, b accel.Backend, opt Options) {
	s := suite{b, opt}
	t.Run("Memory", s.memory)
	t.Run("Convert", s.convert)
	t.Run("ConvertOptions", s.convertOptions)
	t.Run("Quantize", s.quantize)
	t.Run("Dequantize", s.dequantize)
	t.Run("Mul", s.mul)
	t.Run("MulOptions", s.mulOptions)
	t.Run("MulOperands", s.mulOperands)
	t.Run("MulPrepared", s.mulPrepared)
	t.Run("MulGrouped", s.mulGrouped)
	t.Run("Views", s.views)
	t.Run("Errors", s.errors)
	t.Run("Concurrent", s.concurrent)
	if opt.Exhaustive {
		t.Run("EveryFloat32", s.everyFloat32)
	}
}

type suite struct {
	accel.Backend
	Options
}

// rounds returns how many times a randomised check is repeated.
func (s suite) rounds(quick, thorough int) int {
	if s.Thorough {
		return thorough
	}
	return quick
}

// served reports whether a call succeeded. It fails the test unless the call
// and Supports agree, and any refusal is an UnsupportedError.
func (s suite) served(t *testing.T, what string, r accel.Request, err error) bool {
	t.Helper()
	promise := s.Supports(r)
	_, refused := errors.AsType[*accel.UnsupportedError](err)
	_, foretold := errors.AsType[*accel.UnsupportedError](promise)
	if (err != nil || promise != nil) && (!refused || !foretold) {
		t.Fatalf("%s: the call gives %v, and Supports gives %v", what, err, promise)
	}
	return err == nil
}

// must returns a function that gives x, or fails the test if there is an error.
func must[T any](x T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		noError(t, err)
		return x
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
