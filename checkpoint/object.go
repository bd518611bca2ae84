package checkpoint

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/lowp/lowp/tensorio"
)

// An object is a file of JSON settings. Its members stay as text, so that those
// which lowp does not know come through unchanged, to the last digit.
type object map[string]json.RawMessage

// Python writes Infinity, -Infinity and NaN as bare words, which JSON lacks. While
// an object is in memory each is a string that starts with a NUL.
var (
	stringOrWord = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)
	hiddenWord   = regexp.MustCompile(`"\\u0000(-?Infinity|NaN)"`)
)

func readObject(path string) (object, error) {
	const limit = 100_000_000
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > limit {
		return nil, fmt.Errorf("%s: %w: not a regular file of at most %d bytes", path, tensorio.ErrMalformed, limit)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	o, err := parseObject(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: not a JSON object: %w", path, tensorio.ErrMalformed, err)
	}
	return o, nil
}

func parseObject(text []byte) (o object, err error) {
	text = stringOrWord.ReplaceAllFunc(bytes.TrimPrefix(text, []byte("\uFEFF")), func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return fmt.Appendf(nil, `"\u0000%s"`, token)
	})
	if err := json.Unmarshal(text, &o); err != nil || o == nil {
		return nil, cmp.Or(err, errors.New("it is null"))
	}
	return o, nil
}

func (o object) text() ([]byte, error) {
	text, err := json.MarshalIndent(o, "", "  ")
	text = stringOrWord.ReplaceAllFunc(text, func(token []byte) []byte {
		if m := hiddenWord.FindSubmatch(token); m != nil && len(m[0]) == len(token) {
			return m[1]
		}
		return token
	})
	return append(text, '\n'), err
}

// inOrder returns o with the named members first, and the others sorted.
func (o object) inOrder(first []string) json.RawMessage {
	var members [][]byte
	for i, key := range slices.Concat(first, slices.Sorted(maps.Keys(o))) {
		if value, ok := o[key]; ok && (i < len(first) || !slices.Contains(first, key)) {
			members = append(members, fmt.Appendf(nil, "%s:%s", encoded(key), value))
		}
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
}

// member returns a member of o, or zero if it is missing or of another type.
func member[T any](o object, key string) (value T) {
	if json.Unmarshal(o[key], &value) != nil {
		var zero T
		return zero
	}
	return value
}

// encoded returns the JSON of a value that holds only what JSON can.
func encoded[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}
