// Package config reads and rewrites the files of JSON settings that lie beside a
// model's weights. Python programs write them, each as it pleases.
package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// An Object keeps its members as text, so that those which lowp does not know come
// through unchanged, to the last digit. Its getters give the zero value for a member
// that is missing or of another type.
type Object map[string]json.RawMessage

// Python writes Infinity, -Infinity and NaN as bare words, which JSON lacks. While
// an object is in memory each is a string that starts with a NUL.
var (
	stringOrWord = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)
	hiddenWord   = regexp.MustCompile(`^"\\u0000(-?Infinity|NaN)"$`)
)

// Parse reads an object as Python writes it.
func Parse(text []byte) (o Object, err error) {
	if text = bytes.TrimPrefix(text, []byte("\uFEFF")); !json.Valid(text) {
		text = stringOrWord.ReplaceAllFunc(text, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return fmt.Appendf(nil, `"\u0000%s"`, token)
		})
	}
	if err := json.Unmarshal(text, &o); err != nil || o == nil {
		return nil, fmt.Errorf("not a JSON object: %w", cmp.Or(err, errors.New("it is null")))
	}
	return o, nil
}

// Format is the inverse of [Parse].
func (o Object) Format() ([]byte, error) {
	text, err := json.MarshalIndent(o, "", "  ")
	text = stringOrWord.ReplaceAllFunc(text, func(token []byte) []byte { return hiddenWord.ReplaceAll(token, []byte("$1")) })
	return append(text, '\n'), err
}

// InOrder returns o with the named members first, and the others sorted.
func (o Object) InOrder(first []string) json.RawMessage {
	var members [][]byte
	for i, key := range slices.Concat(first, o.Keys()) {
		if value, ok := o[key]; ok && (i < len(first) || !slices.Contains(first, key)) {
			members = append(members, fmt.Appendf(nil, "%s:%s", Encode(key), value))
		}
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
}

// Decode returns the value of some JSON, or zero if it is not a T.
func Decode[T any](text []byte) (value T) {
	if json.Unmarshal(text, &value) != nil {
		var zero T
		return zero
	}
	return value
}

// Encode returns the JSON of a value that holds only what JSON can.
func Encode[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}

// Keys returns the names of the members, sorted.
func (o Object) Keys() []string { return slices.Sorted(maps.Keys(o)) }

// Object returns a member that is an object.
func (o Object) Object(key string) Object { return Decode[Object](o[key]) }

// Text returns a member that is a string.
func (o Object) Text(key string) string { return Decode[string](o[key]) }

// Texts returns a member that is a list of strings.
func (o Object) Texts(key string) []string { return Decode[[]string](o[key]) }

// Int returns a member that is a whole number, such as 128 or 128.0.
func (o Object) Int(key string) int { return int(Decode[integer](o[key])) }

// Ints returns a member that is a list of whole numbers.
func (o Object) Ints(key string) (list []int) {
	for _, n := range Decode[[]integer](o[key]) {
		list = append(list, int(n))
	}
	return list
}

type integer int

func (n *integer) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(bytes.TrimSuffix(text, []byte(".0")), (*int)(n))
}

// IsSet reports whether Python would take a member for true.
func (o Object) IsSet(key string) bool { return !falsy.Match(o[key]) }

var falsy = regexp.MustCompile(`^(|null|false|0|0\.0|""|\[\s*]|{\s*})$`)
