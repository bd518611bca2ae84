// Package prop runs the library's property tests from a fixed seed.
package prop

import (
	"flag"
	"os"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var seed = sync.OnceValue(func() error {
	if flag.Lookup("rapid.seed").Value.String() != "0" {
		return nil
	}
	return flag.Set("rapid.seed", "1")
})

// Check is rapid.Check with seed 1, unless -rapid.seed names another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if err := seed(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, property)
}

// Long skips a slow test unless the environment has LOWP_LONG=1.
func Long(t testing.TB) {
	t.Helper()
	if !IsLong() {
		t.Skip("slow: set LOWP_LONG=1 to run")
	}
}

// IsLong reports whether slow tests are asked for.
func IsLong() bool { return os.Getenv("LOWP_LONG") == "1" }
