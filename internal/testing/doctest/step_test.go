package doctest

import (
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/lowp/lowp/accel/amx"
)

// A step is a shell command or a Go snippet, with what the page says that it does.
type step struct {
	excerpt
	marks
	isGo        bool
	status      string // "" is 0
	showsOutput bool
	output      []string
}

// plainNeeds are the marks that a command has by its text alone.
var plainNeeds = []struct {
	pattern *regexp.Regexp
	marks
}{
	{regexp.MustCompile(`^(\w+=\S+ )*(go (test|generate|build)|sh |\.ci/)`), marks{clone: true, needs: []string{"long"}}},
	{regexp.MustCompile(`^python3? `), marks{clone: true, needs: []string{"long", "python"}}},
	{regexp.MustCompile(`lowp bench -`), marks{needs: []string{"long"}}},
	{regexp.MustCompile(`LOWP_PYTHON=`), marks{needs: []string{"python"}}},
	{regexp.MustCompile(`LOWP_CUDA=|--backend cuda`), marks{needs: []string{"cuda"}}},
	{regexp.MustCompile(`--backend amx|xeon_peers`), marks{needs: []string{"amx"}}},
}

func newCommand(e excerpt, m marks) *step {
	for _, plain := range plainNeeds {
		if plain.pattern.MatchString(e.text) {
			m.clone, m.needs = m.clone || plain.clone, slices.Concat(m.needs, plain.needs)
		}
	}
	return &step{excerpt: e, marks: m}
}

var (
	// A lowp command is whole once it has an operand or, if it takes none, a flag.
	commandPattern = regexp.MustCompile(`^(\w+=\S+ )*(go \w+ .*[./]|python3? |sh |lowp (--version|(bench|banks) -|(golden \w+|[a-fh-z]\w+) [^-]))`)
	placeholder    = regexp.MustCompile(`[ :=]([A-Z]+)($|[ :.])`)
)

// isWholeCommand tells a command from a mention of one, such as "lowp compare GOT WANT".
func isWholeCommand(text string) bool {
	return commandPattern.MatchString(text) && !placeholder.MatchString(text)
}

// unmet returns the needs of the step that this machine and environment do not meet.
func (s *step) unmet() []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(s.needs))), isMet)
}

func isMet(need string) bool {
	switch need {
	case "long":
		return os.Getenv("LOWP_LONG") == "1"
	case "cuda":
		return os.Getenv("LOWP_CUDA") == "1"
	case "python":
		return os.Getenv("LOWP_PYTHON") != ""
	case "amx":
		b, err := amx.Open(amx.Options{})
		return err == nil && b.Close() == nil
	}
	_, err := exec.LookPath(need)
	return err == nil
}

var trailingSpace = regexp.MustCompile(`(?m) +$`)

// judge reports where a step did not do what its page says.
func (s *step) judge(p *page, status, output string) {
	if want := cmp.Or(s.status, "0"); status != want {
		p.errorf(s.line, "%s\nexits with status %q, not %s:\n%s", s.text, status, want, output)
		return
	}
	var pattern strings.Builder
	for _, line := range s.output {
		if line == "..." {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(regexp.QuoteMeta(line) + `\n`)
		}
	}
	if output != "" {
		output = strings.TrimSuffix(trailingSpace.ReplaceAllString(output, ""), "\n") + "\n"
	}
	if s.showsOutput && !regexp.MustCompile("^"+pattern.String()+"$").MatchString(output) {
		p.errorf(s.line, "%s\nprints\n%sbut the page shows\n%s", s.text, output, strings.Join(s.output, "\n"))
	}
}
