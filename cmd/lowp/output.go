package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
)

// report prints value as JSON under --json, and otherwise whatever text writes,
// with tab-separated cells aligned. Names from outside go through termtext.Escape.
func report[T any](cmd *cobra.Command, value T, text func(w io.Writer)) error {
	var buf bytes.Buffer
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		enc := json.NewEncoder(&buf)
		enc.SetEscapeHTML(false)
		enc.SetIndent("", "  ")
		if err := enc.Encode(value); err != nil {
			return err
		}
		_, err := io.WriteString(cmd.OutOrStdout(), termtext.EscapeJSON(buf.String()))
		return err
	}
	table := tabwriter.NewWriter(&buf, 0, 0, 2, ' ', 0)
	text(table)
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := cmd.OutOrStdout().Write(trailingSpace.ReplaceAll(buf.Bytes(), nil))
	return err
}

// trailingSpace is the padding before a last cell that is empty.
var trailingSpace = regexp.MustCompile(`(?m) +$`)

// jsonFloat is a float64 that JSON can carry whatever its value: an infinity or
// a NaN becomes the string "+Inf", "-Inf" or "NaN".
type jsonFloat float64

func (f jsonFloat) MarshalJSON() ([]byte, error) {
	if x := float64(f); math.IsNaN(x) || math.IsInf(x, 0) {
		return json.Marshal(strconv.FormatFloat(x, 'g', -1, 64))
	}
	return json.Marshal(float64(f))
}

// warn prints warnings on standard error, and returns them for the report.
func warn(cmd *cobra.Command, warnings ...string) []string {
	for _, warning := range warnings {
		cmd.PrintErrf("%s: warning: %s\n", cmd.CommandPath(), termtext.Escape(warning))
	}
	return array(warnings)
}

// array returns a slice that JSON writes as an array, and never as null.
func array[T any](items []T) []T { return append([]T{}, items...) }

// shapeText returns dimensions as 2x3x4.
func shapeText(shape []int) string {
	return cmp.Or(strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", "x"), "scalar")
}

// bytesText returns a size in the largest binary unit that it fills.
func bytesText(n int64) string {
	if n < 1024 {
		return fmt.Sprint(n, " B")
	}
	unit := (bits.Len64(uint64(n)) - 1) / 10
	return fmt.Sprintf("%.1f %ciB", math.Ldexp(float64(n), -10*unit), " KMGTPE"[unit])
}
