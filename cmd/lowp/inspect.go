package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
	"github.com/lowp/lowp/internal/files/describe"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

type inspectFlags struct {
	compare bool
	ways    checkpoint.Candidates
	mode    lowp.Mode
}

func newInspectCommand() *cobra.Command {
	var f inspectFlags
	cmd := &cobra.Command{
		Use:   "inspect FILE | MATRIX | TYPE [VALUE]",
		Short: "Show a file's tensors, a type's codes, or the bits of one value",
		Long: `Given a file or a checkpoint's folder, list its tensors from the headers alone.
Given one tensor, also show its range. With --compare, quantise the tensor, or all
of a model's linear layers, to each format under each scale rule, and show
what each would cost and lose.

Given a type, show its limits and, up to 8 bits, every code. Given a type and a
number or a code (0x7E, 0b0101), show its bits and its neighbours.`,
		Example: `  lowp inspect model.safetensors
  lowp inspect model.safetensors:lm_head.weight --compare
  lowp inspect e2m1
  lowp inspect e4m3 -0.3`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) >= 2 {
				return exactArgs("TYPE", "VALUE")(cmd, args)
			}
			return exactArgs("FILE, MATRIX or TYPE")(cmd, args)
		},
		RunE: f.run,
	}
	cmd.Flags().BoolVar(&f.compare, "compare", false, "compare formats and scale rules on the tensor, or on a model's weights")
	cmd.Flags().BoolVar(&f.ways.Search, "search", false, "also compare each format with the search for scales")
	listFlag(cmd, &f.ways.Formats, parseScaledFormat, "to", "FORMAT", "compare only these formats")
	parsedFlag(cmd, &f.ways.Block, mx.ParseBlock, "block", "BLOCK", "compare with these ROWSxCOLS to a scale (default: each format's own)")
	modeFlags(cmd, &f.mode)
	return cmd
}

func (f *inspectFlags) run(cmd *cobra.Command, args []string) (err error) {
	t, typeErr := matarg.ParseType(args[0])
	_, statErr := os.Stat(args[0])
	f.compare = f.compare || f.ways.Search || f.ways.Formats != nil || f.ways.Block != mx.Block{}
	switch {
	case len(args) == 2 && typeErr != nil:
		return usageError(cmd, fmt.Errorf("two arguments are a type and a value: %w", typeErr))
	case len(args) == 1 && f.mode != lowp.Mode{}:
		return usageError(cmd, errors.New("--round, --saturate and --seed apply to a VALUE"))
	case f.compare && typeErr == nil && (statErr != nil || len(args) == 2):
		return usageError(cmd, errors.New("--compare needs a tensor, not a type"))
	case len(args) == 2:
		return inspectValue(cmd, t.Unpacked(), args[1], f.mode)
	case typeErr == nil && statErr != nil:
		return inspectType(cmd, t.Unpacked())
	}
	if format, err := mx.ParseFormat(args[0]); err == nil && statErr != nil && !f.compare {
		return inspectType(cmd, format.Element().Unpacked())
	}
	src, err := matarg.Open(cmd.Context(), args[0])
	if errors.Is(err, fs.ErrNotExist) && statErr != nil && !strings.ContainsAny(args[0], `./\:`) {
		return fmt.Errorf("%w, and %w", err, typeErr)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, src.Close()) }()
	if src.Whole() && !f.compare {
		return inspectFile(cmd, src)
	}
	if src.Whole() && len(src.Tensors()) > 1 {
		return f.inspectModel(cmd, src.File)
	}
	tensor, err := src.Selected()
	if err != nil {
		return err
	}
	return f.inspectTensor(cmd, tensor)
}

func printTensors(w io.Writer, tensors []tensorio.Tensor, infos []checkpoint.TensorInfo) {
	fmt.Fprint(w, "tensor\tshape\ttype\tsize\tnote\n")
	for i, t := range infos {
		note := t.Error
		if note == "" && t.Convention != nil {
			note = t.Convention.String()
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", termtext.Escape(cmp.Or(t.Name, "-")), shapeText(t.Shape),
			termtext.Escape(describe.Tensor(tensors[i])), bytesText(t.Bytes), termtext.Escape(note))
	}
}

// inspectFile lists every tensor, and then fails if one's scales are at fault.
func inspectFile(cmd *cobra.Command, src *matarg.Source) error {
	r := checkpoint.List(src.File)
	var damage error
	for _, t := range src.Tensors() {
		if errors.Is(t.Err(), tensorio.ErrMalformed) {
			damage = cmp.Or(damage, t.Err())
		}
	}
	if damage == nil && src.Err() != nil {
		warn(cmd, "it cannot be converted as a whole: "+src.Err().Error())
	}
	return cmp.Or(report(cmd, r, func(w io.Writer) {
		printTensors(w, src.Tensors(), r.Tensors)
		fmt.Fprintf(w, "\ntensors: %d, files: %d, size: %s\n", len(r.Tensors), len(r.Files), bytesText(r.Bytes))
		for _, key := range slices.Sorted(maps.Keys(r.Metadata)) {
			fmt.Fprintf(w, "%.100s = %.100q\n", termtext.Escape(key), r.Metadata[key])
		}
	}), damage)
}
