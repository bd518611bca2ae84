// Package enum gives the library's small enumerations their names, so that all
// of them print, parse and marshal alike.
package enum

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// ErrOption is lowp.ErrOption. It is made here so that the root package can use this one.
var ErrOption = errors.New("bad option")

// Names holds the names of an enumeration's values.
type Names[T ~uint8] struct {
	what  string
	names []string
}

// New takes what messages call the enumeration, and the name of each value from
// zero on. A value with an empty name, as the zero one may be, has no meaning.
func New[T ~uint8](what string, names ...string) Names[T] { return Names[T]{what, names} }

// Has reports whether v has a meaning.
func (n Names[T]) Has(v T) bool { return int(v) < len(n.names) && n.names[v] != "" }

// Check returns an [ErrOption] unless v has a meaning.
func (n Names[T]) Check(v T) error {
	if !n.Has(v) {
		return fmt.Errorf("%w: unknown %s %d", ErrOption, n.what, uint8(v))
	}
	return nil
}

// Values returns those that have a meaning, in order.
func (n Names[T]) Values() (values []T) {
	for v := range n.names {
		if n.Has(T(v)) {
			values = append(values, T(v))
		}
	}
	return values
}

// String returns the name of v, or for a value with none the likes of "Rule(9)".
func (n Names[T]) String(v T) string {
	if !n.Has(v) {
		return fmt.Sprintf("%s(%d)", reflect.TypeFor[T]().Name(), uint8(v))
	}
	return n.names[v]
}

// Parse returns the value with the given name. It ignores letter case and the
// space around the name, and takes '_' and '-' for each other.
func (n Names[T]) Parse(name string) (T, error) {
	for _, v := range n.Values() {
		if normal(n.names[v]) == normal(name) {
			return v, nil
		}
	}
	known := slices.DeleteFunc(slices.Clone(n.names), func(s string) bool { return s == "" })
	return 0, fmt.Errorf("%w: %s %q is none of %s", ErrOption, n.what, name, strings.Join(known, ", "))
}

func normal(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
}

// Marshal is the body of a MarshalText method.
func (n Names[T]) Marshal(v T) ([]byte, error) {
	if err := n.Check(v); err != nil {
		return nil, err
	}
	return []byte(n.names[v]), nil
}

// Unmarshal is the body of an UnmarshalText method. An error leaves v as it was.
func Unmarshal[T any](v *T, text []byte, parse func(string) (T, error)) error {
	parsed, err := parse(string(text))
	if err == nil {
		*v = parsed
	}
	return err
}
