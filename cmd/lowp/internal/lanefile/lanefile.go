// Package lanefile reads the file of lanes' addresses that "lowp banks" takes.
package lanefile

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout/bank"
)

const maxAddressFileBytes = 1 << 20

// Read reads the byte addresses of one access as a person types them, for [bank.Access.Addresses].
//
// Each line is one lane, from lane 0: a decimal or 0x hexadecimal address, or "-" for an inactive lane. Or each
// line is a lane number and its address, in any order. Lanes that the text leaves out are inactive. "#" and "//"
// begin comments, and the first line may be a header such as "lane, address". The text is UTF-8, or UTF-16 with
// a byte order mark, and at most 1 MiB. What could be read in two ways is refused, with its line number.
func Read(r io.Reader, t bank.Target) ([]int, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, maxAddressFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxAddressFileBytes {
		return nil, fmt.Errorf("%w: the addresses are over the limit of %d bytes of text", lowp.ErrValue, maxAddressFileBytes)
	}
	lines, blank, err := splitAddressLines(string(text))
	switch {
	case err != nil:
		return nil, err
	case len(lines) == 0:
		return nil, fmt.Errorf("%w: no addresses: want one lane a line", lowp.ErrValue)
	case len(lines) > t.Lanes():
		return nil, lines[t.Lanes()].errorf("%d addresses in all, but %v has %d lanes", len(lines), t, t.Lanes())
	case len(lines[0].fields) == 2:
		return numberedLanes(lines, t)
	case blank > 0 && len(lines) < t.Lanes():
		return nil, fmt.Errorf(`%w: line %d is blank and there are only %d addresses for %d lanes: write "-" if it is an inactive lane, or remove it`,
			lowp.ErrValue, blank, len(lines), t.Lanes())
	}
	addresses := make([]int, len(lines))
	for lane, line := range lines {
		addresses[lane] = line.address
	}
	return addresses, nil
}

// An addressLine is a line that holds an address, perhaps after a lane number.
type addressLine struct {
	number int
	text   string
	fields []string

	lane, address int // what parse finds in the fields
}

func (l addressLine) errorf(format string, args ...any) error {
	return fmt.Errorf("%w: line %d, %.40q: %s", lowp.ErrValue, l.number, l.text, fmt.Sprintf(format, args...))
}

var (
	lineEnd     = regexp.MustCompile(`\r\n|\r|\n`)
	comment     = regexp.MustCompile(`(#|//).*`)
	separators  = regexp.MustCompile(`[\s\p{Zs},;:="]+`)
	cellError   = regexp.MustCompile(`#(N/A|(DIV/0|NULL|NUM|REF|VALUE)!|NAME\?)`)
	addressWord = regexp.MustCompile(`(?i)addr|offset`)
	laneWord    = regexp.MustCompile(`(?i)^(lane|thread|tid)`)
	unitWord    = regexp.MustCompile(`(?i)^\(?bytes?\)?$`)
	thousands   = regexp.MustCompile(`^[1-9]\d{0,2}[.,\p{Zs}]\d{3}$`)
	decimal     = regexp.MustCompile(`^[-+]?\d+(\.\d+)?([eE][-+]?\d+)?$`)
	hexadecimal = regexp.MustCompile(`^0[xX][[:xdigit:]]+$`)
)

// splitAddressLines drops comments and the header. blank is the first empty line that may stand for a lane, or 0.
func splitAddressLines(text string) (lines []addressLine, blank int, err error) {
	var (
		first      addressLine // the header or first address, which sets the number of columns
		firstEmpty int
		preamble   bool // a comment came before any address, so empty lines there only set it off
	)
	for i, raw := range lineEnd.Split(text, -1) {
		line := addressLine{number: i + 1, text: strings.TrimSpace(comment.ReplaceAllString(raw, ""))}
		line.fields = strings.Fields(separators.ReplaceAllString(line.text, " "))
		switch {
		case cellError.MatchString(raw):
			line.text = raw
			return nil, 0, line.errorf("a spreadsheet's error stands in place of a number")
		case len(line.fields) == 0 && comment.MatchString(raw):
			preamble = len(lines) == 0
		case len(line.fields) == 0:
			if firstEmpty == 0 && !preamble {
				firstEmpty = line.number
			}
		case first.number == 0 && addressWord.MatchString(line.text) && !strings.ContainsAny(line.text, "0123456789"):
			if first, err = line.asHeader(); err != nil {
				return nil, 0, err
			}
			firstEmpty = 0
		default:
			if len(line.fields) == 3 && laneWord.MatchString(line.fields[0]) {
				line.fields = line.fields[1:]
			}
			if first.number == 0 {
				first = line
			}
			if first.number != line.number && addressWord.MatchString(first.fields[0]) {
				slices.Reverse(line.fields)
			}
			if err := line.parse(first); err != nil {
				return nil, 0, err
			}
			lines, blank, preamble = append(lines, line), firstEmpty, false
		}
	}
	return lines, blank, nil
}

// asHeader returns l with one field for each column that it names.
func (l addressLine) asHeader() (addressLine, error) {
	l.fields = slices.DeleteFunc(l.fields, unitWord.MatchString)
	if others := slices.DeleteFunc(slices.Clone(l.fields), addressWord.MatchString); len(l.fields) != len(others)+1 ||
		len(others) > 1 || len(others) == 1 && !laneWord.MatchString(others[0]) {
		return l, l.errorf(`a header can name the columns "address" and "lane", and no others ("#" begins a comment)`)
	}
	return l, nil
}

// parse reads the fields, of which there must be as many as on the first line.
func (l *addressLine) parse(first addressLine) (err error) {
	switch n := len(l.fields); {
	case n > 2:
		return l.errorf(`want one lane a line: an address, or a lane and its address, with no separators in a number ("#" begins a comment)`)
	case n > len(first.fields):
		return l.errorf("two values, where line %d has an address alone (write numbers with no separators)", first.number)
	case n < len(first.fields):
		return l.errorf(`one value, where line %d has a lane and its address (write "-" for an inactive lane's)`, first.number)
	}
	if l.lane, err = parseInteger(l.fields[0]); err != nil && len(l.fields) == 2 {
		return l.errorf("the lane %v", err)
	}
	field := l.fields[len(l.fields)-1]
	if x, _ := strconv.ParseFloat(field, 64); field == "-" || x == bank.Inactive {
		l.address = bank.Inactive
	} else if l.address, err = parseInteger(field); err != nil {
		return l.errorf("the address %v", err)
	}
	return nil
}

func numberedLanes(lines []addressLine, t bank.Target) ([]int, error) {
	if !slices.ContainsFunc(lines, func(l addressLine) bool { return !thousands.MatchString(strings.Trim(l.text, `",;`)) }) {
		return nil, lines[0].errorf(`this could be one number, or a lane and its address: write "1024" or "1: 24"`)
	}
	addresses := slices.Repeat([]int{bank.Inactive}, t.Lanes())
	given := make([]int, t.Lanes()) // on which line
	for _, line := range lines {
		switch lane := line.lane; {
		case lane >= t.Lanes():
			return nil, line.errorf("the first value is not a lane: %v has lanes 0 to %d", t, t.Lanes()-1)
		case given[lane] != 0:
			return nil, line.errorf("line %d gave lane %d already", given[lane], lane)
		}
		given[line.lane], addresses[line.lane] = line.number, line.address
	}
	return addresses, nil
}

// parseInteger reads a whole number below bank.MaxBytes. Spreadsheets and numpy write one as 128.0 or 1.28e+02.
// A leading zero does not mean octal.
func parseInteger(text string) (int, error) {
	switch {
	case thousands.MatchString(text):
		return 0, errors.New("has a point that could mark thousands or decimals: write it with neither")
	case hexadecimal.MatchString(text):
		text += "p0"
	case !decimal.MatchString(text):
		return 0, errors.New(`is neither a decimal number nor a 0x hexadecimal one ("-" is an inactive lane's address, and "#" begins a comment)`)
	}
	x, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || x < 0 || x >= bank.MaxBytes:
		return 0, fmt.Errorf("is outside 0 to %d: give offsets into shared memory", bank.MaxBytes-1)
	case x != math.Trunc(x):
		return 0, errors.New("is not a whole number of bytes")
	}
	return int(x), nil
}
