package layout

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
)

// Order names a way to arrange a matrix in memory. The zero Order is [ND], and
// [DefineOrder] makes others than those below.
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
	// B's as blocks × N, and keep them in pairs along K. The others take both as
	// M × blocks or N × blocks.

	ScaleAND          // line form, [M][blocks]: A not transposed
	ScaleADN          // pair form, [blocks/2][M][2]: A transposed
	ScaleBND          // pair form, [blocks/2][N][2]: B not transposed
	ScaleBDN          // line form, [N][blocks]: B transposed
	ScaleZZ           // fractal form, [M/16][blocks/2][16][2]
	ScaleNN           // fractal form, [N/16][blocks/2][16][2]
	Scale128x4        // cuBLAS's tiles of 128 × 4
	ScaleAiter        // aiter's shuffle_scale: tiles of 32 × 8, padded with 127
	ScaleAiterGfx1250 // aiter's for gfx1250: tiles of 32 × 4, padded with 127
	ScaleDeepGEMM     // DeepGEMM's E8M0: four to a word, and the words column-major

	// Other vendors' orders of weights, which are given as N × K.

	Aiter16      // aiter's shuffle_weight for (16, 16): tiles of 16 rows × 16 bytes
	Aiter32      // the same for (32, 16)
	AiterGateUp  // Aiter16, with bands of 16 rows from the two halves in turn
	FlashInfer16 // in each 16 rows, row i moves to i%2*8 + i/2
	FlashInfer32 // in each 32 rows, row i moves to i%4*8 + i/4
	PackedFP6    // row-major, with four 6-bit codes in three bytes; the image is of [lowp.U8]
)

// A definition is all that the package knows about an order.
type definition struct {
	name string
	Permutation
	lineBytes  int  // if not 0, the last dimension of the columns holds so many bytes
	takesC0    bool // Options.C0 replaces that dimension
	padRows    int  // if not 0, the rows are padded to a multiple of this, and not only of a tile
	transposed bool // the permutation applies to the matrix's transpose
	scales     bool // only for 8-bit types
	dense      int  // if not 0, only for types of so many bits, which then leave no gaps
}

// tiles returns the order of row-major tiles that follow each other along the rows.
func tiles(height, width int) Permutation {
	return Permutation{Rows: []int{rest, height}, Cols: []int{rest, width}, Axes: []int{0, 2, 1, 3}}
}

// panels is tiles that follow each other down the columns.
func panels(height, width int) Permutation {
	return Permutation{Rows: []int{rest, height}, Cols: []int{rest, width}, Axes: []int{2, 0, 1, 3}}
}

// rowMajor returns the order of rows that are padded to a multiple of width.
func rowMajor(width int) Permutation {
	return Permutation{Rows: []int{rest}, Cols: []int{rest, width}, Axes: []int{0, 1, 2}}
}

// dealtRows returns the order that deals each 8n rows into n piles.
func dealtRows(n int) Permutation {
	return Permutation{Rows: []int{rest, 8, n}, Cols: []int{rest}, Axes: []int{0, 2, 1, 3}}
}

const (
	line    = 1   // stands for a dimension that lineBytes gives
	e8m0One = 127 // the code of a scale of one
)

var named = []definition{
	ND:    {name: "nd", Permutation: rowMajor(1)},
	DN:    {name: "dn", Permutation: rowMajor(1), transposed: true},
	NZ:    {name: "nz", Permutation: panels(16, line), lineBytes: 32, takesC0: true},
	NZAcc: {name: "nz-acc", Permutation: panels(16, 16)},
	ZN:    {name: "zn", Permutation: panels(16, line), lineBytes: 32, takesC0: true, transposed: true},
	ZZ:    {name: "zz", Permutation: tiles(16, line), lineBytes: 32, takesC0: true},
	NN:    {name: "nn", Permutation: tiles(16, line), lineBytes: 32, takesC0: true, transposed: true},

	ScaleAND: {name: "scale-a-nd", scales: true, Permutation: rowMajor(2)},
	ScaleADN: {name: "scale-a-dn", scales: true, Permutation: panels(1, 2)},
	ScaleBND: {name: "scale-b-nd", scales: true, Permutation: panels(1, 2), transposed: true},
	ScaleBDN: {name: "scale-b-dn", scales: true, Permutation: rowMajor(2), transposed: true},
	ScaleZZ:  {name: "scale-zz", scales: true, Permutation: tiles(16, 2)},
	ScaleNN:  {name: "scale-nn", scales: true, Permutation: tiles(16, 2), transposed: true},
	Scale128x4: {name: "128x4", scales: true,
		Permutation: Permutation{Rows: []int{rest, 4, 32}, Cols: []int{rest, 4}, Axes: []int{0, 3, 2, 1, 4}}},
	ScaleAiter: {name: "scale-aiter", scales: true, padRows: 256,
		Permutation: Permutation{Rows: []int{rest, 2, 16}, Cols: []int{rest, 2, 4}, Axes: []int{0, 3, 5, 2, 4, 1}, Fill: e8m0One}},
	ScaleAiterGfx1250: {name: "scale-aiter-gfx1250", scales: true,
		Permutation: Permutation{Rows: []int{rest, 32}, Cols: []int{rest, 4}, Axes: []int{0, 2, 1, 3}, Fill: e8m0One}},
	ScaleDeepGEMM: {name: "scale-deepgemm", scales: true, Permutation: panels(4, 4)},

	Aiter16: {name: "aiter-16", Permutation: tiles(16, line), lineBytes: 16},
	Aiter32: {name: "aiter-32", Permutation: tiles(32, line), lineBytes: 16},
	AiterGateUp: {name: "aiter-gate-up", lineBytes: 16,
		Permutation: Permutation{Rows: []int{2, rest, 16}, Cols: []int{rest, line}, Axes: []int{1, 0, 3, 2, 4}}},
	FlashInfer16: {name: "flashinfer-16", Permutation: dealtRows(2)},
	FlashInfer32: {name: "flashinfer-32", Permutation: dealtRows(4)},
	PackedFP6:    {name: "packed-fp6", Permutation: rowMajor(4), dense: 6},
}

var orderNames = func() enum.Names[Order] {
	var names []string
	for _, def := range named {
		names = append(names, def.name)
	}
	return enum.New[Order]("layout", names...)
}()

// defined has the orders after the named ones. The first count of them never change.
var defined struct {
	sync.Mutex
	orders [256]*definition
	count  atomic.Int32
}

// definition returns nil for a number that is no order.
func (o Order) definition() *definition {
	switch i := int(o) - len(named); {
	case i < 0:
		return &named[o]
	case i < int(defined.count.Load()):
		return defined.orders[i]
	}
	return nil
}

// DefineOrder returns the order that p describes. The same description always gives
// the same Order, whose text is the description. A process has room for 200.
func DefineOrder(p Permutation) (Order, error) {
	const room = 200
	if err := p.check(); err != nil {
		return 0, fmt.Errorf("%w: layout %s: %w", lowp.ErrOption, p.text(), err)
	}
	p.Rows, p.Cols, p.Axes = slices.Clone(p.Rows), slices.Clone(p.Cols), slices.Clone(p.Axes)
	def := &definition{name: p.text(), Permutation: p}
	defined.Lock()
	defer defined.Unlock()
	known := defined.orders[:defined.count.Load()]
	i := slices.IndexFunc(known, func(d *definition) bool { return d.name == def.name })
	if i < 0 {
		if i = len(known); i == room {
			return 0, fmt.Errorf("%w: there is no room for layout %s: a process can define %d", lowp.ErrOption, def.name, room)
		}
		defined.orders[i] = def
		defined.count.Add(1)
	}
	return Order(len(named) + i), nil
}

// Orders returns every named order.
func Orders() []Order { return orderNames.Values() }

// ParseOrder returns the order that [Order.String] names, in any letter case
// and with '_' for '-'. It refuses the spellings zN and nZ, by which catlass
// means NZ and ZN: the other way round.
//
// It also takes a [Permutation] as permute:ROWS,COLS:AXES, with :fill=N after it
// if need be. [Scale128x4] is permute:-1x4x32,-1x4:0,3,2,1,4.
func ParseOrder(name string) (Order, error) {
	name = strings.TrimSpace(name)
	if name == "zN" || name == "nZ" {
		return 0, fmt.Errorf("%w: layout %q is ambiguous: write nz for catlass's zN, and zn for its nZ", lowp.ErrOption, name)
	}
	if text, ok := strings.CutPrefix(strings.ToLower(name), permutePrefix); ok {
		p, ok := parsePermutation(text)
		if !ok {
			return 0, fmt.Errorf("%w: layout %q is not permute:ROWS,COLS:AXES[:fill=N], as in %s", lowp.ErrOption, name, tiles(16, 32).text())
		}
		return DefineOrder(p)
	}
	o, err := orderNames.Parse(name)
	if err != nil {
		return 0, fmt.Errorf("%w, nor permute:ROWS,COLS:AXES", err)
	}
	return o, nil
}

// IsScale reports whether o is one of the named orders of scales.
func (o Order) IsScale() bool { return orderNames.Has(o) && named[o].scales }

// String returns the order's name, such as "nz-acc", or the text of its permutation.
func (o Order) String() string {
	if def := o.definition(); def != nil {
		return def.name
	}
	return orderNames.String(o)
}

// MarshalText returns the name that String gives.
func (o Order) MarshalText() ([]byte, error) {
	if def := o.definition(); def != nil {
		return []byte(def.name), nil
	}
	return orderNames.Marshal(o)
}

// UnmarshalText accepts the names that [ParseOrder] does.
func (o *Order) UnmarshalText(text []byte) error { return enum.Unmarshal(o, text, ParseOrder) }
