package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cmd/lowp/internal/bench"
)

type deviceBenchReport struct {
	Backend string               `json:"backend"`
	Device  string               `json:"device"`
	CPU     string               `json:"cpu"`
	Cases   []bench.DeviceResult `json:"cases"`
}

// benchDevice is lowp bench for a back end with a device of its own.
func benchDevice(cmd *cobra.Command, f *benchFlags, files bool) error {
	if files || slices.ContainsFunc([]string{"to", "trans-a", "trans-b", "workers"}, cmd.Flags().Changed) {
		return usageError(cmd, fmt.Errorf("--backend %s times cases of its own, and takes only --case and --shape", f.backend))
	}
	return withBackend(f.backend, func(b accel.Backend) (err error) {
		var results []bench.DeviceResult
		if cmd.Flags().Changed("shape") {
			results, err = bench.RunLayer(cmd.Context(), b, f.suite.M, f.suite.N, f.suite.K, f.cases)
		} else {
			results, err = bench.RunDevice(cmd.Context(), b, f.cases)
		}
		if err != nil {
			return err
		}
		r := deviceBenchReport{b.Name(), b.Device(), accel.CPU().Device(), results}
		return report(cmd, r, func(w io.Writer) {
			fmt.Fprintf(w, "%s beside %s; medians in µs\n", r.Device, r.CPU)
			fmt.Fprintln(w, "case\ton the device\trate\twhole call\twith transfers\tCPU\tunprepared")
			for _, c := range r.Cases {
				fmt.Fprintf(w, "%s\t%.1f\t%.2f %s\t%.0f\t%s\t%s\t%s\n", c.Case, c.Resident, c.Rate, c.Unit, c.Call,
					ifTimed("%.0f", c.Transfers), ifTimed("%.0f", c.CPU), ifTimed("%.1f", c.Unprepared))
			}
		})
	})
}

// ifTimed formats a time, or gives a dash for one that was not taken.
func ifTimed(format string, us float64) string {
	if us == 0 {
		return "-"
	}
	return fmt.Sprintf(format, us)
}
