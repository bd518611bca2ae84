package manifest

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// checkComplete refuses JSON for a value of type t in which a field is null or is
// missing. Package json would leave such a field zero, which reads as a setting.
// The path names the value in the message.
func checkComplete(t reflect.Type, text json.RawMessage, path string) error {
	switch {
	case bytes.Equal(bytes.TrimSpace(text), []byte("null")):
		return fmt.Errorf("%s is null", path)
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
	case t.Kind() == reflect.Pointer:
		return checkComplete(t.Elem(), text, path)
	case t.Kind() == reflect.Slice:
		var items []json.RawMessage
		if err := json.Unmarshal(text, &items); err != nil {
			return err
		}
		for i, item := range items {
			if err := checkComplete(t.Elem(), item, fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case t.Kind() == reflect.Struct:
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(text, &fields); err != nil {
			return err
		}
		return checkFields(t, fields, path)
	}
	return nil
}

func checkFields(t reflect.Type, fields map[string]json.RawMessage, path string) error {
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		inner := strings.TrimPrefix(path+"."+name, ".")
		if text, present := fields[name]; present {
			if err := checkComplete(f.Type, text, inner); err != nil {
				return err
			}
		} else if !strings.Contains(options, "omit") {
			return fmt.Errorf("%s is missing", inner)
		}
	}
	return nil
}
