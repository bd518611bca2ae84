package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lowp/lowp/internal/testing/prop"
)

func TestCompletion(t *testing.T) {
	// A line ends in the word being typed. The number says what the shell adds: 4 nothing, 0 files, 16 folders.
	for line, want := range map[string]string{
		"qu":                            "quantize :4",
		"golden ":                       "ltmatmul matmul quantize tcvt :4",
		"golden tcvt -o x ":             ":4",
		"help golden m":                 "ltmatmul matmul quantize tcvt :4",
		"completion p":                  "powershell :4",
		"convert x --sat":               "--saturate :4",
		"convert x --to e2":             "e2m3 e2m1 :4",
		"convert x --round=r":           "rne rna rtz rup rdn :4",
		"convert x --profile ":          "ascend cuda torch ml_dtypes :4",
		"convert x --workers ":          ":4",
		"convert x -o ":                 ":0",
		"golden tcvt -o ":               ":16",
		"quantize x --to mxfp6":         "mxfp6-e2m3 mxfp6-e3m2 :4",
		"inspect x --to mxfp4,nv":       "mxfp4,nvfp4 :4",
		"bench --case gemv-mx":          "gemv-mxint8-mxfp4 :4",
		"bench --to mxfp4,nv":           "mxfp4,nvfp4 :4",
		"gemm a b --accumulate f":       "fast fastest :4",
		"gemm a b --accumulate h":       "h100 h100-mma :4",
		"gemm a b --backend ":           "amx cpu cuda :4",
		"layout x --from nz":            "nz nz-acc :4",
		"banks --target g":              "gfx942 gfx950 :4",
		"golden matmul --type mxi":      "mxint8 :4",
		"golden matmul --accumulate f":  ":4",
		"golden matmul --case fp8_1001": "fp8_1001x4096x4096 :4",
	} {
		r := run(t, append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(line, " ")...)...)
		if got := strings.Join(words(r.stdout), " "); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

// A placeholder that is misspelt, or new, would silently complete nothing.
func TestFlagsTakeWhatIsOffered(t *testing.T) {
	free := words("bool N X ROWSxCOLS MxNxK B,M,S BYTES/ROWS PATTERN NAMES FILE DIR PATH MATRIX VECTOR ENDS COUNTS PATTERN=FORMAT")
	for _, cmd := range tree(newRootCommand()) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			kind := strings.TrimSuffix(kindOf(flag), listSuffix)
			if len(choices(kind)) == 0 && !slices.Contains(free, kind) {
				t.Errorf("%s --%s: nothing completes %s", cmd.CommandPath(), flag.Name, kind)
			}
			for _, name := range choices(kind) {
				if err := flag.Value.Set(name); err != nil {
					t.Errorf("%s --%s: %v", cmd.CommandPath(), flag.Name, err)
				}
			}
		})
	}
}

// Each program loads lowp's script as the help says, and prints what the shell offers for $LINE.
var shellPrograms = map[string][]string{
	"bash": {"--norc", "-c", `source "${BASH_COMPLETION_SCRIPT:-/usr/share/bash-completion/bash_completion}" || exit 77
		source <(lowp completion bash)
		COMP_LINE=$LINE COMP_POINT=${#LINE} COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		__start_lowp 2>/dev/null; echo "${COMPREPLY[@]}"`},
	"zsh": {"-f", "-c", `zmodload zsh/zpty || exit 77
		zpty z zsh -f -i
		zpty -w z 'autoload compinit; compinit -u -D; source <(lowp completion zsh)'
		zpty -w z "$LINE"$'\t\C-aecho got:\C-e :$((1+1))'
		zpty -r z out '*:2*'; print -r -- ${out##*got:}`},
	"fish": {"--no-config", "-c", `lowp completion fish | source; complete -C "$LINE"`},
	"pwsh": {"-NoProfile", "-Command", `lowp completion powershell | Out-String | Invoke-Expression
		(TabExpansion2 $env:LINE $env:LINE.Length).CompletionMatches.CompletionText`},
}

func TestCompletionInShells(t *testing.T) {
	for _, shell := range words("bash zsh fish powershell") {
		if script := mustRun(t, "completion", shell); !strings.Contains(script, cobra.ShellCompRequestCmd) {
			t.Errorf("the script for %s never asks lowp", shell)
		}
	}
	prop.Long(t)
	dir := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", dir, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for shell, args := range shellPrograms {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(err)
			}
			cmd := exec.CommandContext(t.Context(), shell, args...)
			cmd.Dir = t.TempDir()
			cmd.Env = append(os.Environ(), "HOME="+cmd.Dir, "LINE=lowp convert x.npy --round sto", "PATH="+dir+string(filepath.ListSeparator)+os.Getenv("PATH"))
			out, err := cmd.CombinedOutput()
			if cmd.ProcessState.ExitCode() == 77 {
				t.Skipf("%s", out)
			}
			if err != nil || !strings.Contains(string(out), "stochastic") {
				t.Errorf("%v: %q", err, out)
			}
		})
	}
}
