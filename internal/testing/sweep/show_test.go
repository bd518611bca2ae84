package sweep

import (
	"context"
	"fmt"
	"hash/crc32"
	"reflect"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/mx"
)

func (d *draw) showEach(args []argument) (shown []string) {
	for _, a := range args {
		shown = append(shown, d.show(a.Value))
	}
	return shown
}

// show describes a value well enough to repeat a call, and to tell whether the call changed it.
func (d *draw) show(v reflect.Value) string {
	switch x := v.Interface().(type) {
	case nil:
		return "nil"
	case lowp.Matrix:
		return d.showMatrix(x)
	case mx.Matrix:
		global, divides := x.Global()
		return fmt.Sprintf("Wrap(%s, %s, %v, global %v, divides %v)", d.showMatrix(x.Codes()), d.showMatrix(x.Scales()), x.Block(), global, divides)
	case context.Context, string:
		return fmt.Sprintf("%.300q", x)
	case *cvt.Counts: // an output, which its arena watches
		return fmt.Sprintf("counts: %v", x != nil)
	}
	var parts []string
	switch v.Kind() {
	case reflect.Interface:
		return d.show(v.Elem())
	case reflect.Pointer:
		if v.IsNil() {
			return fmt.Sprintf("(%v)(nil)", v.Type())
		}
		return "&" + d.show(v.Elem())
	case reflect.Slice:
		if holdsElements(v) {
			return fmt.Sprintf("%v of %d, %.60q, CRC %x", v.Type(), v.Len(), bytesOf(v), crc32.ChecksumIEEE(bytesOf(v)))
		}
		for i := range v.Len() {
			parts = append(parts, d.show(v.Index(i)))
		}
	case reflect.Struct:
		if x, ok := v.Interface().(fmt.Stringer); ok && len(exported(v)) == 0 {
			return x.String()
		}
		for _, i := range exported(v) {
			if !v.Field(i).IsZero() {
				parts = append(parts, v.Type().Field(i).Name+": "+d.show(v.Field(i)))
			}
		}
	default:
		return fmt.Sprint(v)
	}
	return fmt.Sprintf("%v{%s}", v.Type(), strings.Join(parts, ", "))
}

func (d *draw) showMatrix(m lowp.Matrix) string {
	s := fmt.Sprintf("<%v stride %d", m, m.Stride())
	for n, a := range d.arenas {
		if at, ok := a.offset(onHost(m).Bytes()); ok {
			s += fmt.Sprintf(" at arena%d[%d]", n, at)
		}
	}
	if err := m.CheckHost(); err != nil {
		s += ": " + err.Error()
	}
	return s + ">"
}

// exported returns the indices of a struct's exported fields.
func exported(v reflect.Value) (indices []int) {
	for i := range v.NumField() {
		if v.Field(i).CanInterface() {
			indices = append(indices, i)
		}
	}
	return indices
}
