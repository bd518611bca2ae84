package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/cmd/lowp/internal/lanefile"
	"github.com/lowp/lowp/layout/bank"
)

type bankAccessReport struct {
	bankModel
	Access      string        `json:"access"`
	Bytes       int           `json:"bytes"`
	ActiveLanes int           `json:"active_lanes"`
	Placement   bankPlacement `json:"placement"`
	bankCost
	Fix    bankFix     `json:"fix"`
	Phases []bankPhase `json:"phases"`

	lanes     int
	rowsKnown bool
}

type bankPhase struct {
	Lanes []int `json:"lanes"`
	Ways  int   `json:"ways"`

	banks [][]bank.Word
}

func (f *banksFlags) runAddresses(cmd *cobra.Command) error {
	access := bank.Access{Write: cmd.Flags().Changed("write"), Bytes: cmp.Or(f.read, f.write)}
	if _, err := f.target.Count(access); err != nil { // a bad width is not the file's fault
		return err
	}
	var err error
	access.Addresses, err = readText(cmd, f.addresses, func(in io.Reader) ([]int, error) { return lanefile.Read(in, f.target) })
	if err != nil {
		return err
	}
	out, err := f.newAccessReport(access)
	if err != nil {
		return inputError(f.addresses, err)
	}
	return report(cmd, out, out.print)
}

func (f *banksFlags) newAccessReport(access bank.Access) (r bankAccessReport, err error) {
	pattern := bank.Pattern{Accesses: []bank.Access{access}, RowBytes: f.rowBytes}
	fix, err := f.target.Search(pattern)
	if err != nil {
		return r, err
	}
	placed, err := pattern.Place(f.placement)
	if err != nil {
		return r, err
	}
	cost, err := f.target.Count(placed[0])
	if err != nil {
		return r, fmt.Errorf("under %v: %w", f.placement, err)
	}
	phases, err := f.target.Phases(placed[0])
	r = bankAccessReport{
		bankModel: newBankModel(f.target), Access: "read", Bytes: access.Bytes, Placement: bankPlacement(f.placement),
		bankCost: newBankCost(cost), Fix: bankFix(fix), lanes: f.target.Lanes(), rowsKnown: f.rowBytes > 0,
	}
	if access.Write {
		r.Access = "write"
	}
	for _, address := range access.Addresses {
		if address != bank.Inactive {
			r.ActiveLanes++
		}
	}
	for _, p := range phases {
		r.Phases = append(r.Phases, bankPhase{p.Lanes, p.Ways, p.Banks})
	}
	return r, err
}

func (r bankAccessReport) print(w io.Writer) {
	fmt.Fprintf(w, "%s\n\nEach row is one pass, and each cell the lane that it serves on that bank (+: other lanes share the word).\n", r.title())
	banksPerLane := 1
	if r.Split == 0 {
		banksPerLane = max(1, r.Bytes/4)
	}
	for i, p := range r.Phases {
		if p.Ways > 0 {
			fmt.Fprintf(w, "\nphase %d of %d, lanes %s: %d-way\n", i+1, len(r.Phases), laneRanges(p.Lanes), p.Ways)
			p.draw(w, banksPerLane)
		}
	}
	fmt.Fprintf(w, "\naccess\t%d-byte %s by %d of %d lanes\n", r.Bytes, r.Access, r.ActiveLanes, r.lanes)
	if r.Split > 0 {
		fmt.Fprintf(w, "\t%s\n", splitNote)
	}
	fmt.Fprintf(w, "layout\t%s\nconflicts\t%d (%d-way)\ncycles\t%d\nof peak\t%.0f%%\n", r.Placement, r.Conflicts, r.Ways, r.Cycles, 100*r.PeakShare)
	if !r.Fix.Needed {
		fmt.Fprintln(w, "fix\tthe addresses as given have no conflict")
		return
	}
	found := strings.NewReplacer("none", "none found").Replace
	padding := "give --row-bytes to search"
	if r.rowsKnown {
		padding = found(r.Fix.Padding.String())
	}
	fmt.Fprintf(w, "fix by swizzle\t%s\nor by padding\t%s\n", found(r.Fix.Swizzle.String()), padding)
}

// draw has one column for the banks that a lane takes together. Three of them start on every fourth bank.
func (p bankPhase) draw(w io.Writer, banksPerLane int) {
	step := banksPerLane
	if step == 3 {
		step = 4
	}
	width, labelled := 5, banksPerLane
	if len(p.banks)/step > 16 { // narrow columns carry only the number of their first bank
		width, labelled = 3, 1
	}
	row := func(label string, cell func(first int) string) {
		fmt.Fprintf(w, "%-5s", label)
		for first := 0; first < len(p.banks); first += step {
			fmt.Fprintf(w, " %*s", width, cell(first))
		}
		fmt.Fprintln(w)
	}
	row("bank", func(first int) string { return numberRange(first, first+labelled-1) })
	for pass := range p.Ways {
		row("", func(first int) string {
			words := p.banks[first]
			if pass >= len(words) {
				return "."
			}
			lanes := words[pass].Lanes
			return strconv.Itoa(lanes[0]) + strings.Repeat("+", min(len(lanes)-1, 1))
		})
	}
}

// laneRanges writes ascending numbers as in "0-3, 20-23".
func laneRanges(lanes []int) string {
	var ranges []string
	for _, first := range lanes {
		if slices.Contains(lanes, first-1) {
			continue
		}
		last := first
		for slices.Contains(lanes, last+1) {
			last++
		}
		ranges = append(ranges, numberRange(first, last))
	}
	return strings.Join(ranges, ", ")
}

func numberRange(first, last int) string {
	if first == last {
		return strconv.Itoa(first)
	}
	return fmt.Sprintf("%d-%d", first, last)
}
