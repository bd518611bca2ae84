package main

import (
	"encoding"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/bench"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/layout/bank"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

func newCompletionCommand() *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the script that completes lowp's commands, flags and values",
		Long: `Print the completion script for bash, zsh, fish or powershell. To load it in every
session, add the shell's line to its start-up file:

  bash         source <(lowp completion bash)      needs the package bash-completion
  zsh          source <(lowp completion zsh)       after compinit
  fish         lowp completion fish | source
  powershell   lowp completion powershell | Out-String | Invoke-Expression`,
		Example:   "  lowp completion bash > lowp.bash\n  lowp completion zsh > _lowp",
		Args:      exactArgs("SHELL"),
		ValidArgs: shells,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root, out := cmd.Root(), cmd.OutOrStdout(); strings.ToLower(args[0]) {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return usageError(cmd, fmt.Errorf("shell %q is none of %s", args[0], strings.Join(shells, ", ")))
		},
	}
}

// choices returns the names that a flag takes, by the placeholder of its value.
// Some kinds, such as a block or a fill, take more than these.
func choices(kind string) []string {
	if first, rest, either := strings.Cut(kind, "|"); either {
		return append(choices(first), choices(rest)...)
	}
	switch kind {
	case "TYPE":
		return namesOf(slices.DeleteFunc(lowp.Types(), lowp.Type.IsPacked))
	case "FORMAT":
		return namesOf(mx.Formats())
	case "LAYOUT":
		return namesOf(layout.Orders())
	case "ROUNDING":
		return enumNames[lowp.Rounding]()[1:] // without the name for leaving the flag out
	case "PROFILE":
		return enumNames[cvt.Profile]()
	case "RULE":
		return enumNames[mx.Rule]()
	case "RECIPE":
		return enumNames[mx.Recipe]()
	case "CONVENTION":
		return enumNames[tensorio.Convention]()[:tensorio.GGML+1] // the rest are only read
	case "EPILOGUE":
		return enumNames[gemm.Epilogue]()
	case "REFERENCE":
		return enumNames[ascend.Reference]()
	case "TARGET":
		return enumNames[bank.Target]()
	case "METHOD":
		return enumNames[gemm.Method]()
	case "CHIP":
		return chipNames()
	case "BACKEND":
		return slices.Sorted(maps.Keys(backends))
	case "BLOCK":
		return []string{"1x16", "1x32", "32x1", "1x128", "128x128", "row", "column", "tensor"}
	case "FILL":
		return []string{"uniform", "normal", "integer", "spread", "constant", "identity", "codes", "probe"}
	case "TOLERANCE":
		return []string{"bits", "pingpong-fp8", "pingpong-bf16", "mere", "abs", "rel", "combined", "exact", "integer", "mixed"}
	case "CASE":
		return presetCaseNames()
	case "BENCHMARK":
		return append(bench.Standard().Names(), "all")
	case "exact", "pingpong":
		return []string{kind}
	}
	return nil
}

func namesOf[T fmt.Stringer](values []T) (names []string) {
	for _, v := range values {
		names = append(names, v.String())
	}
	return names
}

// enumNames returns the name of each value that has one. They run from 0 or 1 with no gap.
func enumNames[T interface {
	~uint8
	encoding.TextMarshaler
}]() (names []string) {
	for v := range math.MaxUint8 + 1 {
		if name, err := T(v).MarshalText(); err == nil && len(name) > 0 {
			names = append(names, string(name))
		} else if v > 0 {
			break
		}
	}
	return names
}

func chipNames() (names []string) {
	for _, model := range gemm.ChipModels() {
		if !slices.Contains(names, model.Name) {
			names = append(names, model.Name)
		}
	}
	return names
}

// completeFlags has the shell complete the value of each of cmd's flags.
func completeFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "bool" {
			return
		}
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag.Name, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			kind, _ := pflag.UnquoteUsage(flag)
			return completeValue(kind, typed)
		}))
	})
}

func completeValue(kind, typed string) (words []string, _ cobra.ShellCompDirective) {
	switch kind {
	case "FILE", "PATH", "MATRIX", "VECTOR", "ENDS", "COUNTS":
		return nil, cobra.ShellCompDirectiveDefault
	case "DIR":
		return nil, cobra.ShellCompDirectiveFilterDirs
	}
	earlier := typed[:strings.LastIndex(typed, ",")+1] // the items of a list
	for _, name := range choices(strings.TrimSuffix(kind, listSuffix)) {
		if strings.HasPrefix(earlier+name, typed) {
			words = append(words, earlier+name)
		}
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}
