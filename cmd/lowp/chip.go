package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
)

// chipFlags set the order along K of the chip that --accumulate names.
type chipFlags struct{ order gemm.Chip }

func (f *chipFlags) register(cmd *cobra.Command) {
	countFlag(cmd, &f.order.Promote, "promote", "chip: add its sum to a float32 total every N products")
	countFlag(cmd, &f.order.SplitK, "split-k", "chip: sum N parts of K apart, then add them in float32")
	countFlag(cmd, &f.order.SplitAlign, "split-align", "chip: make the parts of K multiples of N (default: a run or a step)")
	cmd.Flags().BoolVar(&f.order.CAfter, "c-after", false, "chip: apply C after the sum, not as its first accumulator")
}

// apply gives acc the flags that were given, which override its own settings.
func (f *chipFlags) apply(cmd *cobra.Command, acc *gemm.Accumulation) error {
	chip, isChip := (*acc).(gemm.Chip)
	for _, flag := range []struct {
		name string
		set  func()
	}{
		{"promote", func() { chip.Promote = f.order.Promote }},
		{"split-k", func() { chip.SplitK = f.order.SplitK }},
		{"split-align", func() { chip.SplitAlign = f.order.SplitAlign }},
		{"c-after", func() { chip.CAfter = f.order.CAfter }},
	} {
		if !cmd.Flags().Changed(flag.name) {
			continue
		}
		if !isChip {
			return usageError(cmd, fmt.Errorf("%w: --%s needs a chip, such as --accumulate h100", lowp.ErrOption, flag.name))
		}
		flag.set()
	}
	if !isChip {
		return nil
	}
	*acc = chip
	return chip.Check()
}
