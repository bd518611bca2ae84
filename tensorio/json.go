package tensorio

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/lowp/lowp/internal/files/config"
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

type object = config.Object

// parseObject returns nil for text that is no JSON object.
func parseObject(text []byte) object { return config.Decode[object](text) }
