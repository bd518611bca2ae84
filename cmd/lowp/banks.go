package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/layout/bank"
)

type banksFlags struct {
	target    bank.Target
	placement bank.Placement

	addresses             string
	read, write, rowBytes int

	mfma, waves size
	outType     lowp.Type
	blockRows   int
	waveRaked   bool
}

func newBanksCommand() *cobra.Command {
	var f banksFlags
	cmd := &cobra.Command{
		Use:   "banks [CONFIGURATION...]",
		Short: "Count shared-memory bank conflicts and find a layout with none",
		Long: `Count the bank conflicts of the CShuffle epilogue, for configurations of
Composable Kernel's LDS benchmark (all of them, if none is named) or for one of
your own (--mfma). With --addresses it counts one instruction of yours and draws
its lanes on their banks. Each report ends with the cheapest swizzle and the
cheapest padding that leave no conflict.

The addresses file has one lane a line, from lane 0: a byte address in decimal
or 0x hexadecimal, or - for an inactive lane. A line may instead give a lane and
its address, as in "3: 128". Lanes left out are inactive, and # begins a comment.

Counts for gfx942 and gfx950 are predictions. The nvidia model is measured on an H100.`,
		Example: `  lowp banks
  lowp banks --target gfx942 fp16_16x16x16_2x2
  lowp banks --target gfx950 --mfma 32x32 --waves 4x1 --out-type bf16 --swizzle 1,6,2
  lowp banks --target nvidia --read 4 --row-bytes 128 --addresses lanes.txt`,
		ValidArgsFunction: completeConfigs,
		RunE: func(cmd *cobra.Command, names []string) error {
			if err := checkBanksUsage(cmd, names); err != nil {
				return usageError(cmd, err)
			}
			if cmd.Flags().Changed("addresses") {
				return f.runAddresses(cmd)
			}
			return f.runConfigs(cmd, names)
		},
	}
	byDefault("gfx950", namedFlag(cmd, &f.target, bank.ParseTarget, "target", "TARGET", "the GPU, which --addresses needs named"))
	parsedFlag(cmd, &f.placement.Swizzle, layout.ParseSwizzle, "swizzle", "B,M,S", "count under this swizzle of byte offsets; join several with +")
	parsedFlag(cmd, &f.placement.Padding, layout.ParsePadding, "padding", "BYTES/ROWS", "count with a gap of BYTES after every ROWS rows, or none")
	fileFlag(cmd, &f.addresses, "addresses", "FILE", "count the instruction with these addresses; - is standard input")
	countFlag(cmd, &f.read, "read", "with --addresses: each lane reads N bytes (1, 2, 4, 8, 16; on AMD also 12)")
	countFlag(cmd, &f.write, "write", "with --addresses: each lane writes N bytes (1, 2, 4, 8, 16)")
	countFlag(cmd, &f.rowBytes, "row-bytes", "with --addresses: the bytes in a row of the tile, which padding needs")
	sizeFlag(cmd, &f.mfma, "mfma", "a configuration of your own, with this tile: 32x32, 16x16, 4x64 or 64x4")
	byDefault("2x2", sizeFlag(cmd, &f.waves, "waves", "with --mfma: the layout of the waves"))
	byDefault("f16", typeFlag(cmd, &f.outType, "out-type", "with --mfma: the output type"))
	countFlag(cmd, &f.blockRows, "block-rows", "with --mfma: the rows of the output block (default: one tile for each wave)")
	cmd.Flags().BoolVar(&f.waveRaked, "wave-raked", false, "each CShuffle load covers adjacent rows (default: thread-raked, as in the benchmark)")
	return cmd
}

// checkBanksUsage refuses flags that the chosen kind of report would ignore.
func checkBanksUsage(cmd *cobra.Command, names []string) error {
	given := cmd.Flags().Changed
	for _, rule := range []struct {
		owner string
		flags []string
	}{{"addresses", []string{"read", "write", "row-bytes"}}, {"mfma", []string{"waves", "out-type", "block-rows"}}} {
		if i := slices.IndexFunc(rule.flags, given); i >= 0 && !given(rule.owner) {
			return fmt.Errorf("--%s needs --%s", rule.flags[i], rule.owner)
		}
	}
	switch {
	case given("mfma") && len(names) > 0:
		return errors.New("give either --mfma or the names of configurations")
	case !given("addresses"):
		return nil
	case given("mfma") || given("wave-raked") || len(names) > 0:
		return errors.New("--addresses takes no configuration, --mfma or --wave-raked")
	case !given("target"):
		return errors.New("--addresses needs --target")
	case given("read") == given("write"):
		return errors.New("--addresses needs one of --read BYTES and --write BYTES")
	case given("padding") && !given("row-bytes"):
		return errors.New("--padding with --addresses needs --row-bytes")
	}
	return nil
}

// bankCost is a bank.Cost in a report.
type bankCost struct {
	Instructions int     `json:"instructions"`
	Conflicts    int     `json:"conflicts"`
	Cycles       int     `json:"cycles"`
	Ways         int     `json:"ways"`
	Split        int     `json:"split"`
	PeakShare    float64 `json:"peak_share"`
}

func newBankCost(c bank.Cost) bankCost {
	return bankCost{c.Instructions, c.Conflicts, c.Cycles, c.Ways, c.Split, c.PeakShare()}
}

// bankPlacement is a bank.Placement in a report, which gives its parts as --swizzle and --padding take them.
type bankPlacement struct {
	Swizzle layout.Swizzle `json:"swizzle"`
	Padding layout.Padding `json:"padding"`
}

func (p bankPlacement) String() string { return bank.Placement(p).String() }

// bankFix is a bank.Fix in a report.
type bankFix struct {
	Needed  bool           `json:"needed"`
	Swizzle layout.Swizzle `json:"swizzle"`
	Padding layout.Padding `json:"padding"`
}

// bankModel opens every report: whose model gave the counts, and whether they are predictions.
type bankModel struct {
	Target    string `json:"target"`
	Predicted bool   `json:"predicted"`
}

func newBankModel(t bank.Target) bankModel { return bankModel{t.String(), t.Predicted()} }

func (m bankModel) title() string {
	if m.Predicted {
		return fmt.Sprintf("Predictions for %s (not measured on an AMD GPU)", m.Target)
	}
	return fmt.Sprintf("Counts for %s (model measured on an H100)", m.Target)
}

const splitNote = "misaligned, so counted as separate 4-byte accesses (an inferred rule)"
