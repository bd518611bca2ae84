package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/mx"
)

// parseUint64 reads decimal, or hexadecimal after 0x. Leading zeros, which
// 'seq -w' prints, do not mean octal.
func parseUint64(text string) (uint64, error) {
	digits, base := strings.ToLower(text), 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%s is too large", text)
	case err != nil:
		return 0, fmt.Errorf("%q is not a whole number of at least 0", text)
	}
	return n, nil
}

func parseCount(text string) (int, error) {
	n, err := parseUint64(text)
	if n > math.MaxInt {
		return 0, fmt.Errorf("%s is too large", text)
	}
	return int(n), err
}

// parseFloat reads a float of so many bits, or a power of two such as 2^-7.
func parseFloat(text string, bits int) (float64, error) {
	literal := strings.Replace(text, "2^", "0x1p", 1)
	x, err := strconv.ParseFloat(literal, bits)
	wide, _ := strconv.ParseFloat(literal, 64)
	switch {
	case errors.Is(err, strconv.ErrRange) || x == 0 && wide != 0:
		return 0, fmt.Errorf("%s is outside the range of float%d", text, bits)
	case err != nil || literal != text && !strings.HasPrefix(strings.TrimLeft(text, "+-"), "2^"):
		return 0, fmt.Errorf("%q is not a number such as 0.5, 1e-3 or 2^-10", text)
	}
	return x, nil
}

// parseFloat32 returns a pointer, so that a flag that is left out stays nil.
func parseFloat32(text string) (*float32, error) {
	x, err := parseFloat(text, 32)
	return new(float32(x)), err
}

// parseBound reads a tolerance.
func parseBound(text string) (float64, error) {
	x, err := parseFloat(text, 64)
	if err == nil && (!(x >= 0) || math.IsInf(x, 0)) {
		return 0, fmt.Errorf("%s is not a finite number of at least 0", text)
	}
	return x, err
}

// size is the value of a ROWSxCOLS flag.
type size struct{ rows, cols int }

func parseSize(text string) (size, error) {
	shape, err := matarg.ParseShape(text)
	if err != nil {
		return size{}, err
	}
	if len(shape) != 2 {
		return size{}, fmt.Errorf("%w: %q is not ROWSxCOLS", lowp.ErrShape, text)
	}
	return size{shape[0], shape[1]}, nil
}

// parseElementType reads the name of a type, which for 4 bits stands for both its forms.
func parseElementType(name string) (lowp.Type, error) {
	t, err := matarg.ParseType(name)
	return t.Unpacked(), err
}

func parseScaledFormat(name string) (mx.Format, error) { return matarg.ParseFormat(name) }

// parseName refuses what stands in a name's place when the name is missing: the
// empty text of an unset variable, or the next flag.
func parseName(text string) (string, error) {
	switch {
	case text == "":
		return "", errors.New("the name is empty")
	case text[0] == '-' && !matarg.IsStandardInput(text):
		return "", fmt.Errorf("the name is missing before %s; for a file that is called so, write ./%[1]s", text)
	}
	return text, nil
}

// parseOutput also takes the names of standard output. It refuses a file that the
// shell has opened for the report.
func parseOutput(path string) (string, error) {
	if isDash(path) {
		return path, nil
	}
	if matarg.IsStandardInput(path) {
		return "", errors.New("an output has no type or shape; standard output is -, or -.npy or -.safetensors to pick a format")
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/") && isStandardOutput(path) {
		return "", fmt.Errorf("%s is standard output, which carries the report; to send the output there instead, name it -", path)
	}
	return parseName(path)
}
