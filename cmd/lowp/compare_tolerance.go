package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/golden"
)

// toleranceFlags are the ways to give a tolerance.
type toleranceFlags struct {
	named            golden.Tolerance
	ulp              uint64
	rtol, atol, mere float64
	anyNaN, lenient  bool
}

var toleranceFlagNames = []string{"tolerance", "ulp", "mere", "rtol", "atol", "lenient", "any-nan"}

func (f *toleranceFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	parsedFlag(cmd, &f.ulp, parseUint64, "ulp", "N", "allow N steps along the type's values; 0 is equal values")
	parsedFlag(cmd, &f.rtol, parseBound, "rtol", "X", "allow X × |want|, on top of --atol")
	parsedFlag(cmd, &f.atol, parseBound, "atol", "X", "allow a difference of X, on top of --rtol")
	parsedFlag(cmd, &f.mere, parseBound, "mere", "X", "require a mean relative error below X, such as 2^-7, and a largest below 10X")
	parsedFlag(cmd, &f.named, golden.ParseTolerance, "tolerance", "TOLERANCE",
		"bits, pingpong-fp8, pingpong-bf16, or ops-blas's mere, abs, rel, combined, exact, integer or mixed")
	flags.BoolVar(&f.anyNaN, "any-nan", false, "compare every bit, but let any NaN match any other")
	flags.BoolVar(&f.lenient, "lenient", false, "with abs, rel or combined, let a NaN pass as ops-blas does")
}

// choose returns the tolerance that the first flag given selects. Any other flag must be a parameter of it.
func (f *toleranceFlags) choose(cmd *cobra.Command) (golden.Tolerance, error) {
	flags := cmd.Flags()
	given := slices.DeleteFunc(slices.Clone(toleranceFlagNames), func(name string) bool { return !flags.Changed(name) })
	if len(given) == 0 {
		return golden.Bits{}, nil
	}
	tolerance, parameters := f.selected(given[0])
	for _, name := range given[1:] {
		if name != "any-nan" && !slices.Contains(parameters, name) { // every other tolerance implies --any-nan
			return nil, fmt.Errorf("--%s does not go with --%s %s", name, given[0], flags.Lookup(given[0]).Value)
		}
	}
	// To the library, these zeros would mean the defaults.
	_, isVerifier := tolerance.(golden.Verifier)
	switch {
	case given[0] == "lenient":
		return nil, errors.New("--lenient needs --tolerance abs, rel or combined")
	case flags.Changed("mere") && f.mere == 0:
		return nil, errors.New("nothing is below --mere 0; for equal values give --ulp 0")
	case isVerifier && (flags.Changed("rtol") && f.rtol == 0 || flags.Changed("atol") && f.atol == 0):
		return nil, errors.New("with --tolerance, --rtol and --atol must be above 0")
	}
	return tolerance, nil
}

// selected returns the tolerance that a flag selects, and the other flags that it reads.
func (f *toleranceFlags) selected(flag string) (golden.Tolerance, []string) {
	switch flag {
	case "ulp":
		return golden.ULP(f.ulp), nil
	case "mere":
		return golden.MERE{Threshold: f.mere}, nil
	case "rtol", "atol":
		return golden.Close{Rtol: f.rtol, Atol: f.atol}, []string{"atol"}
	}
	switch t := f.named.(type) {
	case nil, golden.Bits:
		return golden.Bits{AnyNaN: f.anyNaN}, nil
	case golden.Verifier:
		return golden.Verifier{Mode: t.Mode, Rtol: f.rtol, Atol: f.atol, Lenient: f.lenient}, []string{"rtol", "atol", "lenient"}
	}
	return f.named, nil
}
