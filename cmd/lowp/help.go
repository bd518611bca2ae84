package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// newHelpCommand replaces cobra's, which succeeds for a command that does not exist.
func newHelpCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "help [COMMAND]",
		Short:   "Show a command's flags, with examples",
		Example: "  lowp help golden matmul",
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			topic, _, _ := cmd.Root().Find(args)
			for _, sub := range topic.Commands() {
				if sub.IsAvailableCommand() {
					names = append(names, sub.Name())
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			if err == nil && topic.HasSubCommands() {
				err = onlyCommands(topic, rest)
			}
			if err != nil {
				return err
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// packagedVersion is set at link time by the build of a wheel, which may have no commit to take one from.
var packagedVersion string

// printVersion reports that, or else the module's version as the go command stamped it:
// the tag that was installed, or in a checkout one made from the commit.
func printVersion(cmd *cobra.Command) error {
	var stamped string
	if info, ok := debug.ReadBuildInfo(); ok {
		stamped = info.Main.Version
	}
	r := versionReport{cmp.Or(packagedVersion, stamped, "(devel)"), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	return report(cmd, r, func(w io.Writer) { fmt.Fprintln(w, "lowp version", r.Version) })
}
