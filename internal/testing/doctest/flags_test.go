package doctest

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	flagPattern   = regexp.MustCompile(`(?:^| )(--[a-z][\w-]*)`)
	lowpCall      = regexp.MustCompile(`(?m)^(?:\./)?(lowp .*?)(?: +[#>|].*)?$`)
)

// readHelp keeps the help of a command and of those under it.
func (sh *shell) readHelp(command string) {
	sh.help[command] = must(sh.script(sh.bin, command+" --help"))
	if _, list, ok := strings.Cut(sh.help[command], "\nUsage:"); ok {
		for _, m := range listedCommand.FindAllStringSubmatch(list, -1) {
			sh.readHelp(command + " " + m[1])
		}
	}
}

// checkMention looks up the command and the flags of a fragment such as
// "lowp convert --profile". Flags alone may be those of any command.
func (sh *shell) checkMention(p *page, e excerpt) {
	var help string
	switch words := strings.Fields(e.text); {
	case strings.HasPrefix(e.text, "--"):
		help = strings.Join(slices.Collect(maps.Values(sh.help)), "\n")
	case strings.HasPrefix(e.text, "lowp "):
		command := "lowp"
		for words = words[1:]; len(words) > 0 && sh.help[command+" "+words[0]] != ""; words = words[1:] {
			command += " " + words[0]
		}
		if len(words) > 0 && words[0][0] >= 'a' && strings.Contains(sh.help[command], "[command]") {
			p.errorf(e.line, "%s has no command %s", command, words[0])
		}
		help = sh.help[command]
	default:
		return
	}
	for _, m := range flagPattern.FindAllStringSubmatch(e.text, -1) {
		if !regexp.MustCompile(`(?m)^ +(-\w, )?` + m[1] + `[ \[]`).MatchString(help) {
			p.errorf(e.line, "there is no flag %s", m[1])
		}
	}
}

// checkParses has lowp parse the flags of a command that cannot run here, and their values.
func (sh *shell) checkParses(p *page, e excerpt) {
	for _, m := range lowpCall.FindAllStringSubmatch(strings.ReplaceAll(e.text, "\\\n", ""), -1) {
		if out, err := sh.script(sh.bin, m[1]+" --help"); err != nil {
			p.errorf(e.line, "%s", out)
		}
	}
}
