package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout/bank"
)

type bankConfigsReport struct {
	bankModel
	WaveRaked      bool               `json:"wave_raked"`
	Configurations []bankConfigReport `json:"configurations"`
}

type bankConfigReport struct {
	Name      string        `json:"name"`
	OutType   lowp.Type     `json:"out_type"`
	TileRows  int           `json:"tile_rows"`
	TileCols  int           `json:"tile_cols"`
	Placement bankPlacement `json:"placement"`
	shuffleCost
	Plain shuffleCost `json:"plain"`
	Fix   bankFix     `json:"fix"`
}

type shuffleCost struct {
	bankCost
	Stores bankCost `json:"stores"`
	Loads  bankCost `json:"loads"`
}

func (f *banksFlags) runConfigs(cmd *cobra.Command, names []string) error {
	if f.target == bank.NVIDIA {
		return usageError(cmd, fmt.Errorf("the CShuffle configurations have waves of 64 lanes: for %v, give --addresses", f.target))
	}
	configs, err := f.configs(cmd, names)
	if err != nil {
		return err
	}
	out := bankConfigsReport{bankModel: newBankModel(f.target), WaveRaked: f.waveRaked}
	for _, c := range configs {
		c.WaveRaked = f.waveRaked
		placement := f.placement
		if !cmd.Flags().Changed("swizzle") && !cmd.Flags().Changed("padding") {
			if placement, err = c.Placement(); err != nil {
				return err
			}
		}
		r, err := newBankConfigReport(c, placement)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		out.Configurations = append(out.Configurations, r)
	}
	return report(cmd, out, out.print)
}

func (f *banksFlags) configs(cmd *cobra.Command, names []string) (configs []bank.Config, err error) {
	if cmd.Flags().Changed("mfma") {
		return []bank.Config{{
			Name: fmt.Sprintf("%dx%d_%dx%d_%v", f.mfma.rows, f.mfma.cols, f.waves.rows, f.waves.cols, f.outType),
			CShuffle: bank.CShuffle{
				Target: f.target, Type: f.outType, BlockRows: f.blockRows,
				MFMARows: f.mfma.rows, MFMACols: f.mfma.cols, WaveRows: f.waves.rows, WaveCols: f.waves.cols,
			},
		}}, nil
	}
	if len(names) == 0 {
		return bank.Suite(f.target)
	}
	configs = make([]bank.Config, len(names))
	for i, name := range names {
		if configs[i], err = bank.FindConfig(f.target, name); err != nil {
			return nil, err
		}
	}
	return configs, nil
}

func completeConfigs(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	suite, _ := bank.Suite(bank.GFX950) // which has them all
	for _, c := range suite {
		names = append(names, c.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// newBankConfigReport also sends values through the tile under each layout that it reports.
func newBankConfigReport(c bank.Config, placement bank.Placement) (r bankConfigReport, err error) {
	pattern, err := c.Pattern()
	if err != nil {
		return r, err
	}
	fix, err := c.Target.Search(pattern)
	if err != nil {
		return r, err
	}
	r = bankConfigReport{
		Name: c.Name, OutType: c.Type, TileRows: pattern.Rows, TileCols: pattern.RowBytes / c.Type.RowBytes(1),
		Placement: bankPlacement(placement), Fix: bankFix(fix),
	}
	if r.shuffleCost, err = newShuffleCost(c.CShuffle, placement); err != nil {
		return r, err
	}
	if r.Plain, err = newShuffleCost(c.CShuffle, bank.Placement{}); err != nil {
		return r, err
	}
	for _, p := range []bank.Placement{placement, {Swizzle: fix.Swizzle}, {Padding: fix.Padding}} {
		if err := c.Verify(p); err != nil {
			return r, err
		}
	}
	return r, nil
}

func newShuffleCost(c bank.CShuffle, p bank.Placement) (shuffleCost, error) {
	stores, loads, err := c.Count(p)
	return shuffleCost{newBankCost(stores.Add(loads)), newBankCost(stores), newBankCost(loads)}, err
}

func (r bankConfigsReport) print(w io.Writer) {
	fmt.Fprintf(w, "%s\n\nconfiguration\ttile\tlayout\tconflicts\tcycles\tof peak\tplain\tswizzle\tor padding\n", r.title())
	split := false
	for _, c := range r.Configurations {
		swizzle, padding := c.Fix.Swizzle.String(), c.Fix.Padding.String()
		if !c.Fix.Needed {
			swizzle, padding = "-", "-"
		}
		fmt.Fprintf(w, "%s\t%dx%d\t%s\t%s\t%d\t%.0f%%\t%s\t%s\t%s\n", c.Name, c.TileRows, c.TileCols, c.Placement,
			c.cell(), c.Cycles, 100*c.PeakShare, c.Plain.cell(), swizzle, padding)
		split = split || c.Split > 0
	}
	fmt.Fprint(w, `
Conflicts are those of the stores and of the loads, over all waves; "plain" gives them for a row-major tile.
The swizzle (on bytes) or the padding (bytes/rows) frees a plain tile of conflicts; "-": not needed; "none": not found.
In simulation, every element came out in row order under each layout and fix.
`)
	if split {
		fmt.Fprintf(w, "* Some accesses are %s.\n", splitNote)
	}
}

func (c shuffleCost) cell() string {
	mark := func(c bankCost) string {
		if c.Split > 0 {
			return fmt.Sprint(c.Conflicts, "*")
		}
		return fmt.Sprint(c.Conflicts)
	}
	return mark(c.Stores) + ", " + mark(c.Loads)
}
