package main

import (
	"cmp"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "add what is new to api/cli.txt")

const listingHeader = `# What the command promises, one fact a line. A test fails if a line is no longer true, or a fact has no line.
# "go test ./cmd/lowp -run Listing -update" adds lines and never removes one.
# A float is a JSON number, or the string "NaN", "+Inf" or "-Inf". An optional field may be absent; none is null.
`

func TestListing(t *testing.T) {
	path, err := filepath.Abs("../../api/cli.txt")
	if err != nil {
		t.Fatal(err)
	}
	listed := slices.DeleteFunc(strings.FieldsFunc(string(readFile(t, path)), func(r rune) bool { return r == '\n' || r == '\r' }),
		func(line string) bool { return line[0] == '#' })
	facts := slices.Concat(usageFacts(), reportFacts(t))
	if *update && !t.Failed() {
		listed = sortedSet(slices.Concat(listed, facts))
		writeFile(t, path, []byte(listingHeader+strings.Join(listed, "\n")+"\n"))
	}
	for _, line := range listed {
		if !slices.Contains(facts, line) {
			t.Errorf("a promise is broken: %s", line)
		}
	}
	for _, fact := range sortedSet(facts) {
		if !slices.Contains(listed, fact) {
			t.Errorf("not listed (run with -update): %s", fact)
		}
	}
}

func sortedSet(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }

// kindOf returns the placeholder of a flag's value.
func kindOf(flag *pflag.Flag) string {
	kind, _ := pflag.UnquoteUsage(flag)
	return cmp.Or(kind, "bool")
}

func usageFacts() []string {
	facts := []string{
		fmt.Sprintf("exit %d: success", exitOK),
		fmt.Sprintf("exit %d: a comparison failed", exitMismatch),
		fmt.Sprintf("exit %d: any other failure", exitError),
		"any report: json .warnings array of strings, if the command warned",
	}
	for _, cmd := range tree(newRootCommand()) {
		add := func(format string, args ...any) {
			facts = append(facts, cmd.CommandPath()+": "+fmt.Sprintf(format, args...))
		}
		add("command")
		for _, alias := range cmd.Aliases {
			add("alias %s", alias)
		}
		for _, arg := range cmd.ValidArgs {
			add("argument %s", arg)
		}
		cmd.InitDefaultHelpFlag()
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			line := fmt.Sprintf("flag --%s %s", flag.Name, kindOf(flag))
			if isRequired(flag) {
				line += " required"
			} else if flag.DefValue != "" {
				line += " default " + flag.DefValue
			}
			add("%s", line)
			if flag.Shorthand != "" {
				add("flag --%s short -%s", flag.Name, flag.Shorthand)
			}
			for kind := range strings.SplitSeq(strings.TrimSuffix(kindOf(flag), listSuffix), "|") {
				for _, name := range choices(kind) {
					if name != kind {
						facts = append(facts, fmt.Sprintf("value %s: %s", kind, name))
					}
				}
			}
		})
	}
	return facts
}
