package layout

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
)

// A Padding leaves a gap after every few rows of a tile. The zero Padding leaves none.
type Padding struct {
	Bytes int // in each gap
	Rows  int // between gaps; 0 means 1
}

// ParsePadding reads "16/4" (16 bytes after every 4 rows), "16" (after every row) or "none".
func ParsePadding(text string) (Padding, error) {
	if strings.EqualFold(strings.TrimSpace(text), "none") {
		return Padding{}, nil
	}
	bytesText, rowsText, found := strings.Cut(text, "/")
	if !found {
		rowsText = "1"
	}
	bytes, bytesErr := strconv.Atoi(strings.TrimSpace(bytesText))
	rows, rowsErr := strconv.Atoi(strings.TrimSpace(rowsText))
	if bytesErr != nil || rowsErr != nil || bytes < 0 || rows < 1 {
		return Padding{}, fmt.Errorf("%w: padding %q: want BYTES/ROWS such as 16/4, BYTES alone for every row, or none", lowp.ErrOption, text)
	}
	return Padding{bytes, rows}, nil
}

// String returns the form that [ParsePadding] reads: "16/4" or "none".
func (p Padding) String() string {
	if p.IsZero() {
		return "none"
	}
	return fmt.Sprintf("%d/%d", p.Bytes, p.period())
}

// MarshalText returns what String does.
func (p Padding) MarshalText() ([]byte, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	return []byte(p.String()), nil
}

// UnmarshalText accepts what [ParsePadding] does.
func (p *Padding) UnmarshalText(text []byte) error { return enum.Unmarshal(p, text, ParsePadding) }

// Check returns a [lowp.ErrOption] if a field is negative.
func (p Padding) Check() error {
	if p.Bytes < 0 || p.Rows < 0 {
		return fmt.Errorf("%w: padding of %d bytes every %d rows is negative", lowp.ErrOption, p.Bytes, p.Rows)
	}
	return nil
}

// IsZero reports whether p leaves no gap.
func (p Padding) IsZero() bool { return p.Bytes == 0 }

func (p Padding) period() int { return cmp.Or(p.Rows, 1) }

// Offset returns where p puts the byte at the given offset of a tile whose rows have rowBytes each.
func (p Padding) Offset(offset, rowBytes int) int {
	if rowBytes <= 0 {
		return offset
	}
	return offset + offset/rowBytes/p.period()*p.Bytes
}

// Size returns the bytes that a tile takes under p, with no gap after its last row.
func (p Padding) Size(rows, rowBytes int) (int, error) {
	if err := p.Check(); err != nil {
		return 0, err
	}
	if rows < 0 || rowBytes < 0 {
		return 0, fmt.Errorf("%w: a tile of %d rows of %d bytes has a negative size", lowp.ErrShape, rows, rowBytes)
	}
	if rows == 0 || rowBytes == 0 {
		return 0, nil
	}
	gaps := (rows - 1) / p.period()
	if rowBytes > math.MaxInt/rows || gaps > 0 && p.Bytes > (math.MaxInt-rows*rowBytes)/gaps {
		return 0, fmt.Errorf("%w: %d rows of %d bytes with padding %v are too large to address", lowp.ErrShape, rows, rowBytes, p)
	}
	return rows*rowBytes + gaps*p.Bytes, nil
}
