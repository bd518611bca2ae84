package tensorio

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// eachMember visits the members of a JSON object in order. Unlike
// json.Unmarshal it refuses a repeated key and matches keys by exact case.
func eachMember(object []byte, visit func(key string, value json.RawMessage) error) error {
	dec := json.NewDecoder(bytes.NewReader(object))
	if open, err := dec.Token(); err != nil || open != json.Delim('{') {
		return errors.New("not a JSON object")
	}
	seen := map[string]bool{}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return fmt.Errorf("invalid JSON: %w", err)
		}
		key, _ := token.(string)
		if seen[key] {
			return fmt.Errorf("duplicate name %q", key)
		}
		if seen[key] = true; len(seen) > maxTensors {
			return fmt.Errorf("more than %d entries, which is the limit", maxTensors)
		}
		var value json.RawMessage
		if err := dec.Decode(&value); err != nil {
			return fmt.Errorf("invalid JSON at %q: %w", key, err)
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	if _, err := dec.Token(); err != nil {
		return fmt.Errorf("invalid JSON: the object is not closed: %w", err)
	}
	if _, err := dec.Token(); err != io.EOF {
		return errors.New("invalid JSON: bytes follow the object")
	}
	return nil
}

// stringMap parses a JSON object of strings, or null.
func stringMap(object json.RawMessage) (map[string]string, error) {
	m := map[string]string{}
	if string(object) == "null" {
		return m, nil
	}
	return m, eachMember(object, func(key string, value json.RawMessage) error {
		var s string
		if value[0] != '"' || json.Unmarshal(value, &s) != nil {
			return fmt.Errorf("the value of %q is not a string", key)
		}
		m[key] = s
		return nil
	})
}

// naturals parses a short JSON array of non-negative integers.
func naturals(list json.RawMessage) ([]int64, error) {
	if len(list) == 0 || list[0] != '[' {
		return nil, errors.New("missing or not a list")
	}
	return parseDims(string(list[1 : len(list)-1]))
}

// readJSON returns the text of an index or a configuration.
func readJSON(path string) ([]byte, error) {
	handle, r, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	var text []byte
	switch {
	case isLFSPointer(r):
		err = errLFSPointer
	case r.Size() > maxHeader:
		err = malformed("the file has %d bytes; the limit is %d", r.Size(), maxHeader)
	default:
		text, err = readRange(r, 0, r.Size(), "the file")
	}
	if err = errors.Join(err, handle.Close()); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), nil
}

// An object is a JSON object that other programs write as they please. Its
// methods give the zero value for a field that is missing or of another type.
type object map[string]json.RawMessage

func parseObject(text []byte) object { return field[object](text) }

func field[T object | string | int | []int](text []byte) (value T) {
	if json.Unmarshal(text, &value) != nil {
		var zero T
		return zero
	}
	return value
}

func (o object) object(key string) object  { return field[object](o[key]) }
func (o object) text(key string) string    { return field[string](o[key]) }
func (o object) integer(key string) int    { return field[int](o[key]) }
func (o object) integers(key string) []int { return field[[]int](o[key]) }

// isSet reports whether Python would take a value for true.
func isSet(value json.RawMessage) bool {
	return !slices.Contains([]string{"", "null", "false", "0", `""`, "[]", "{}"}, string(value))
}

var stringOrConstant = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

// fromPython puts null for Infinity, -Infinity and NaN, which Python writes bare.
func fromPython(text []byte) []byte {
	if json.Valid(text) {
		return text
	}
	return stringOrConstant.ReplaceAllFunc(text, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return []byte("null")
	})
}
