package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/amx"
	"github.com/lowp/lowp/accel/cuda"
)

const cpuBackend, amxBackend = "cpu", "amx"

var backends = map[string]func() (accel.Backend, error){
	cpuBackend: func() (accel.Backend, error) { return accel.CPU(), nil },
	amxBackend: func() (accel.Backend, error) { return amx.Open(amx.Options{}) },
	"cuda":     func() (accel.Backend, error) { return cuda.Open(cuda.Options{}) },
}

// backendFlag adds --backend, whose value is a key of backends.
func backendFlag(cmd *cobra.Command, dst *string) {
	byDefault(cpuBackend, namedFlag(cmd, dst, parseBackend, "backend", "BACKEND", "where to run"))
}

func parseBackend(text string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if backends[name] == nil {
		return "", fmt.Errorf("%w: back end %q is none of %s", lowp.ErrOption, text, strings.Join(slices.Sorted(maps.Keys(backends)), ", "))
	}
	return name, nil
}

// withBackend calls f with the named back end, and then closes it.
func withBackend(name string, f func(accel.Backend) error) error {
	b, err := backends[name]()
	if err != nil {
		return err
	}
	return errors.Join(f(b), b.Close())
}
