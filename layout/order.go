package layout

import (
	"fmt"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
)

// Order names a way to arrange a matrix in memory. The zero Order is [ND].
type Order uint8

// The orders of data. A fractal is 16 lines of C0 elements, and a line is 32
// bytes unless [Options.C0] says otherwise. In a name, the first letter orders
// the fractals and the second the elements in one: Z by rows, N by columns.
const (
	ND    Order = iota // row-major
	DN                 // column-major
	NZ                 // fractals of 16 × C0, down the columns
	NZAcc              // the accumulator's NZ: fractals of 16 × 16 whatever the type
	ZN                 // fractals of C0 × 16, along the rows: NZ of the transpose
	ZZ                 // fractals of 16 × C0, along the rows
	NN                 // fractals of C0 × 16, down the columns: ZZ of the transpose

	// The orders of one-byte scales. Ascend's take A's scales as M × blocks and
	// B's as blocks × N, and keep them in pairs along K.

	ScaleAND   // line form, [M][blocks]: A not transposed
	ScaleADN   // pair form, [blocks/2][M][2]: A transposed
	ScaleBND   // pair form, [blocks/2][N][2]: B not transposed
	ScaleBDN   // line form, [N][blocks]: B transposed
	ScaleZZ    // fractal form, [M/16][blocks/2][16][2]
	ScaleNN    // fractal form, [N/16][blocks/2][16][2]
	Scale128x4 // cuBLAS's tiles of 128 × 4, for scales given as M × blocks or N × blocks
)

// A form describes an order whose lines run along the rows. An image is an
// array of lines, and the digits are that array's dimensions, innermost first.
type form struct {
	rows   int // the rows are padded to a multiple of this
	digits []digit
}

// A digit is index/unit%count, for an index along one axis. A form counts its
// columns in lines.
type digit struct{ axis, unit, count int }

const (
	rowAxis = 0
	colAxis = 1
	rest    = 0 // as a count: however many the matrix needs
)

var (
	rowMajor = form{1, []digit{{colAxis, 1, rest}, {rowAxis, 1, rest}}}
	pairs    = form{1, []digit{{rowAxis, 1, rest}, {colAxis, 1, rest}}}
	panels   = form{16, pairs.digits}
	bands    = form{16, []digit{{rowAxis, 1, 16}, {colAxis, 1, rest}, {rowAxis, 16, rest}}}
	tiles    = form{128, []digit{
		{rowAxis, 32, 4}, {rowAxis, 1, 32}, {colAxis, 1, rest}, {rowAxis, 128, rest},
	}}
)

var orderNames = enum.New[Order]("layout", "nd", "dn", "nz", "nz-acc", "zn", "zz", "nn",
	"scale-a-nd", "scale-a-dn", "scale-b-nd", "scale-b-dn", "scale-zz", "scale-nn", "128x4")

// orders is all that the package knows about each order.
var orders = [...]struct {
	form       *form
	line       int  // elements in a line; 0 for C0
	transposed bool // the form applies to the matrix's transpose
	scales     bool
}{
	ND:         {&rowMajor, 1, false, false},
	DN:         {&rowMajor, 1, true, false},
	NZ:         {&panels, 0, false, false},
	NZAcc:      {&panels, 16, false, false},
	ZN:         {&panels, 0, true, false},
	ZZ:         {&bands, 0, false, false},
	NN:         {&bands, 0, true, false},
	ScaleAND:   {&rowMajor, 2, false, true},
	ScaleADN:   {&pairs, 2, false, true},
	ScaleBND:   {&pairs, 2, true, true},
	ScaleBDN:   {&rowMajor, 2, true, true},
	ScaleZZ:    {&bands, 2, false, true},
	ScaleNN:    {&bands, 2, true, true},
	Scale128x4: {&tiles, 4, false, true},
}

// Orders returns every order.
func Orders() []Order { return orderNames.Values() }

// ParseOrder returns the order that [Order.String] names, in any letter case
// and with '_' for '-'. It refuses the spellings zN and nZ, by which catlass
// means NZ and ZN: the other way round.
func ParseOrder(name string) (Order, error) {
	name = strings.TrimSpace(name)
	if name == "zN" || name == "nZ" {
		return 0, fmt.Errorf("%w: layout %q is ambiguous: write nz for catlass's zN, and zn for its nZ", lowp.ErrOption, name)
	}
	return orderNames.Parse(name)
}

// IsScale reports whether o is one of the orders of scales.
func (o Order) IsScale() bool { return orderNames.Has(o) && orders[o].scales }

// String returns the order's name, such as "nz-acc".
func (o Order) String() string { return orderNames.String(o) }

// MarshalText returns the name that String gives.
func (o Order) MarshalText() ([]byte, error) { return orderNames.Marshal(o) }

// UnmarshalText accepts the names that [ParseOrder] does.
func (o *Order) UnmarshalText(text []byte) error { return enum.Unmarshal(o, text, ParseOrder) }
