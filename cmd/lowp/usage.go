package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
)

// usageError points to the command's help.
func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w (see '%s --help')", err, cmd.CommandPath())
}

// exactArgs requires one argument for each name, and says which are wanted.
func exactArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return usageError(cmd, fmt.Errorf("missing argument %s", strings.Join(names[len(args):], " and ")))
		case len(args) == len(names):
			return nil
		}
		if i := slices.IndexFunc(args, func(arg string) bool { return arg == "true" || arg == "false" }); i >= 0 {
			return usageError(cmd, fmt.Errorf("unexpected argument %q; a switch takes its value as in --FLAG=%[1]s", args[i]))
		}
		return usageError(cmd, fmt.Errorf("unexpected argument %q", args[len(names)]))
	}
}

// onlyCommands checks the arguments of a group of commands. Any that are left name none of them.
func onlyCommands(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	hint := ""
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		hint = "; did you mean " + strings.Join(near, " or ") + "?"
	} else if cmd.Flags().Lookup(args[0]) != nil {
		hint = "; did you mean --" + args[0] + "?"
	}
	return usageError(cmd, fmt.Errorf("unknown command %q%s", args[0], hint))
}

// checkRequired names the required flags that were left out.
func checkRequired(cmd *cobra.Command) error {
	var missing []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if isRequired(flag) && !flag.Changed {
			missing = append(missing, "--"+flag.Name+" "+flag.Value.Type())
		}
	})
	if missing == nil {
		return nil
	}
	return usageError(cmd, fmt.Errorf("missing %s", strings.Join(missing, " and ")))
}

// flagError words what the flag parser refuses.
func flagError(cmd *cobra.Command, err error) error {
	if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 { // the flag is that of a misspelt command
		return onlyCommands(cmd, cmd.Flags().Args())
	}
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		cause := bad.Unwrap()
		if bad.GetFlag().Value.Type() == "bool" {
			cause = fmt.Errorf("%q is not true or false", bad.GetValue())
		}
		err = fmt.Errorf("--%s: %w", bad.GetFlag().Name, cause)
	}
	if bad, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		err = fmt.Errorf("--%s needs a value", bad.GetFlag().Name)
	}
	if bad, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if near := similarFlags(cmd, bad.GetSpecifiedName()); near != nil {
			err = fmt.Errorf("%w; did you mean %s?", err, strings.Join(near, " or "))
		}
	}
	return usageError(cmd, err)
}

// similarFlags returns the flags that name abbreviates, or spells in another style.
func similarFlags(cmd *cobra.Command, name string) (near []string) {
	bare := strings.NewReplacer("-", "", "_", "").Replace
	typed := bare(strings.ToLower(name))
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if known := bare(flag.Name); known == typed || min(len(known), len(typed)) > 2 && (strings.HasPrefix(known, typed) || strings.HasPrefix(typed, known)) {
			near = append(near, "--"+flag.Name)
		}
	})
	return near
}

// checkDashes refuses a long flag with one dash, as Go's own tools take it. To the
// flag parser, -output=x is -o with the value utput=x.
func checkDashes(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		if arg == "--" {
			break
		}
		name, _, _ := strings.Cut(arg, "=")
		if name, ok := strings.CutPrefix(name, "-"); ok && len(name) > 1 && (cmd.Flag(name) != nil || name == "out" || name == "help") {
			return usageError(cmd, fmt.Errorf("-%s: a flag of more than one letter needs two dashes", name))
		}
	}
	return nil
}

// shield hides the dash that starts an argument from the flag parser. No real argument can hold it.
const shield = "\x00"

// shieldStandardInput lets -:f32:4x4 and -[0:16] pass as arguments, and not as flags.
func shieldStandardInput(cmd *cobra.Command, args []string) {
	check := cmd.Args
	if check == nil {
		return
	}
	for i, arg := range args {
		if arg != "-" && matarg.IsStandardInput(arg) {
			args[i] = shield + arg
		}
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error { // the command gets this same slice
		for i, arg := range args {
			args[i] = strings.TrimPrefix(arg, shield)
		}
		return check(cmd, args)
	}
}
