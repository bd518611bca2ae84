// Package vectors gives tests the results of other implementations and of real
// chips, from the folder that the environment variable LOWP_VECTORS names.
package vectors

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/lowp/lowp/internal/format/native"
)

// Path returns where a vector file is. Without LOWP_VECTORS it skips the test,
// or fails it if LOWP_REQUIRE_VECTORS is set.
func Path(t testing.TB, name string) string {
	t.Helper()
	root := os.Getenv("LOWP_VECTORS")
	if root == "" {
		if os.Getenv("LOWP_REQUIRE_VECTORS") != "" {
			t.Fatal("LOWP_VECTORS is not set")
		}
		t.Skip("LOWP_VECTORS is not set")
	}
	return filepath.Join(root, filepath.FromSlash(name))
}

// Bytes returns the content of a vector file.
func Bytes(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Values returns the elements of a raw little-endian file.
func Values[T native.Scalar](t testing.TB, name string) []T {
	t.Helper()
	data := Bytes(t, name)
	size := native.Size[T]()
	values := make([]T, len(data)/size)
	for i := range values {
		var word [8]byte
		copy(word[:size], data[i*size:])
		native.Store(native.Bytes(values), 8*size, i, binary.LittleEndian.Uint64(word[:]))
	}
	return values
}

// Row is a line of a table, by column name.
type Row map[string]string

// Table returns the rows of a tab-separated file with a header. It fails the
// test if there are none.
func Table(t testing.TB, name string) []Row {
	t.Helper()
	lines := strings.Split(strings.TrimRight(string(Bytes(t, name)), "\n"), "\n")
	if len(lines) < 2 {
		t.Fatalf("%s has no rows", name)
	}
	header := strings.Split(lines[0], "\t")
	rows := make([]Row, len(lines)-1)
	for i, line := range lines[1:] {
		cells := strings.Split(line, "\t")
		if len(cells) != len(header) {
			t.Fatalf("%s:%d has %d cells, not %d", name, i+2, len(cells), len(header))
		}
		rows[i] = Row{}
		for j, cell := range cells {
			rows[i][header[j]] = cell
		}
	}
	return rows
}

// Int returns a decimal cell.
func (r Row) Int(t testing.TB, column string) int {
	t.Helper()
	n, err := strconv.Atoi(r[column])
	if err != nil {
		t.Fatalf("column %s: %v", column, err)
	}
	return n
}

// Hex returns a hexadecimal cell.
func (r Row) Hex(t testing.TB, column string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(r[column], 16, 64)
	if err != nil {
		t.Fatalf("column %s: %v", column, err)
	}
	return n
}
