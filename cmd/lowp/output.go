package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
	wire "github.com/lowp/lowp/internal/files/report"
)

// report prints value as JSON under --json, and otherwise whatever text writes,
// with tab-separated cells aligned. Names from outside go through termtext.Escape.
func report[T any](cmd *cobra.Command, value T, text func(w io.Writer)) (err error) {
	var printed []byte
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		printed, err = jsonReport(value, invocationOf(cmd).warnings)
	} else {
		printed, err = textReport(text)
	}
	if err != nil {
		return err
	}
	if _, err = cmd.OutOrStdout().Write(printed); errors.Is(err, syscall.EPIPE) {
		return errReaderGone
	}
	return err
}

// errReaderGone ends a command with no message, when a reader such as head has had enough.
var errReaderGone = errors.New("the report's reader has gone")

func textReport(text func(w io.Writer)) ([]byte, error) {
	var buf bytes.Buffer
	table := tabwriter.NewWriter(&buf, 0, 0, 2, ' ', 0)
	text(table)
	err := table.Flush()
	return trailingSpace.ReplaceAll(buf.Bytes(), nil), err
}

// jsonReport encodes a report. If there are warnings, they are its field "warnings",
// whether or not its type has one.
func jsonReport[T any](value T, warnings []string) ([]byte, error) {
	text, err := encodeJSON(value)
	if err == nil && len(warnings) > 0 {
		var fields map[string]json.RawMessage
		if err = json.Unmarshal(text, &fields); err != nil {
			return nil, err
		}
		if fields["warnings"], err = encodeJSON(warnings); err != nil {
			return nil, err
		}
		text, err = encodeJSON(fields)
	}
	return []byte(termtext.EscapeJSON(string(text))), err
}

func encodeJSON[T any](value T) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	err := enc.Encode(value)
	return buf.Bytes(), err
}

// trailingSpace is the padding before a last cell that is empty.
var trailingSpace = regexp.MustCompile(`(?m) +$`)

// jsonFloat is a float64 that JSON can carry whatever its value: an infinity or
// a NaN becomes the string "+Inf", "-Inf" or "NaN".
type jsonFloat = wire.Float

// warn prints each new warning on standard error, and returns all so far, which [report] repeats in JSON.
func warn(cmd *cobra.Command, warnings ...string) []string {
	in := invocationOf(cmd)
	for _, warning := range warnings {
		if !slices.Contains(in.warnings, warning) {
			in.warnings = append(in.warnings, warning)
			cmd.PrintErrf("%s: warning: %s\n", cmd.CommandPath(), termtext.Escape(warning))
		}
	}
	return array(in.warnings)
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
