package doctest

import (
	"fmt"
	"regexp"
	"strings"
)

// A page is a Markdown file, taken apart.
type page struct {
	path     string // from the repository's root, with slashes
	steps    []*step
	spans    []excerpt // code in backticks
	links    []excerpt
	anchors  map[string]bool
	problems []string
}

// An excerpt is some text of a page, and the line on which it starts.
type excerpt struct {
	line int
	text string
}

func (p *page) errorf(line int, format string, args ...any) {
	p.problems = append(p.problems, fmt.Sprintf("%s:%d: %s", p.path, line, fmt.Sprintf(format, args...)))
}

var (
	spanPattern    = regexp.MustCompile("`([^`]+)`")
	linkPattern    = regexp.MustCompile(`\]\(([^)]+)\)`)
	marksPattern   = regexp.MustCompile(`^<!-- (.*) -->$`)
	headingPattern = regexp.MustCompile(`^#+ (.*)`)
	notInAnchors   = regexp.MustCompile(`[^\pL\pN _-]`)
)

func parsePage(path, text string) *page {
	p := &page{path: path, anchors: map[string]bool{}}
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		kind, fenced := strings.CutPrefix(lines[i], "```")
		if !fenced {
			p.addProse(excerpt{i + 1, lines[i]}, i == 0 || lines[i-1] == "")
			continue
		}
		var m marks
		if i > 0 {
			m = p.parseMarks(excerpt{i, lines[i-1]})
		}
		first := i + 1
		for i++; i < len(lines) && lines[i] != "```"; {
			i++
		}
		if i == len(lines) {
			p.errorf(first, "the block never ends")
		}
		p.addBlock(kind, m, first+1, lines[first:i])
	}
	return p
}

func (p *page) addProse(e excerpt, startsParagraph bool) {
	trimmed := strings.TrimSpace(e.text)
	switch {
	case strings.HasPrefix(trimmed, "```"), strings.HasPrefix(trimmed, "~~~"), startsParagraph && strings.HasPrefix(e.text, "    "):
		p.errorf(e.line, "only a block between unindented backticks can be run")
	case strings.Count(e.text, "`")%2 != 0:
		p.errorf(e.line, "code in backticks must stay on one line")
	}
	if m := headingPattern.FindStringSubmatch(e.text); m != nil {
		p.anchors[strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")] = true
	}
	for _, m := range linkPattern.FindAllStringSubmatch(spanPattern.ReplaceAllString(e.text, ""), -1) {
		p.links = append(p.links, excerpt{e.line, m[1]})
	}
	for _, m := range spanPattern.FindAllStringSubmatch(e.text, -1) {
		if span := (excerpt{e.line, m[1]}); isWholeCommand(span.text) {
			p.steps = append(p.steps, newCommand(span, marks{}))
		} else {
			p.spans = append(p.spans, span)
		}
	}
}

// marks are what the comment before a block says.
type marks struct {
	file, outputOf string
	published      bool
	clone          bool
	needs          []string
}

func (p *page) parseMarks(e excerpt) (m marks) {
	comment := marksPattern.FindStringSubmatch(e.text)
	if comment == nil {
		return m
	}
	for mark := range strings.SplitSeq(comment[1], "; ") {
		switch name, rest, _ := strings.Cut(mark, " "); name {
		case "file":
			m.file = rest
		case "output-of":
			m.outputOf = rest
		case "published":
			m.published = true
		case "clone":
			m.clone = true
		case "needs":
			m.needs = strings.Fields(rest)
		default:
			p.errorf(e.line, "unknown mark %q", mark)
		}
	}
	return m
}

func (p *page) addBlock(kind string, m marks, first int, lines []string) {
	body := excerpt{first, strings.Join(lines, "\n")}
	switch {
	case m.file != "":
		p.steps = append(p.steps, &step{excerpt: excerpt{first, fmt.Sprintf("cat > %s <<'END'\n%s\nEND", m.file, body.text)}})
	case m.outputOf != "":
		p.steps = append(p.steps, &step{excerpt: excerpt{first, m.outputOf}, showsOutput: true, output: lines})
	case kind == "go":
		p.steps = append(p.steps, &step{excerpt: body, marks: m, isGo: true})
	case kind == "sh":
		for i := 0; i < len(lines); {
			n := commandLength(lines[i:])
			p.steps = append(p.steps, newCommand(excerpt{first + i, strings.Join(lines[i:i+n], "\n")}, m))
			i += n
		}
	case kind == "console":
		p.addTranscript(m, first, lines)
	case kind == "pycon" && (p.path == "README.md" || p.path == "docs/python.md"): // .ci/python gives those pages to Python's doctest
	default:
		p.errorf(first-1, "nothing runs a block of the kind %q", kind)
	}
}

func (p *page) addTranscript(m marks, first int, lines []string) {
	var last *step
	for i := 0; i < len(lines); i++ {
		switch prompted := strings.HasPrefix(lines[i], "$ "); {
		case lines[i] == "$ echo $?" && last != nil && i+1 < len(lines):
			i++
			last.status = lines[i]
		case prompted:
			n := commandLength(lines[i:])
			last = newCommand(excerpt{first + i, strings.Join(lines[i:i+n], "\n")[2:]}, m)
			last.showsOutput = true
			p.steps = append(p.steps, last)
			i += n - 1
		case last == nil:
			p.errorf(first+i, "output with no command")
		default:
			last.output = append(last.output, lines[i])
		}
	}
}

// commandLength counts the lines of the first command, with its continuations or its here-document.
func commandLength(lines []string) int {
	n, document := 1, strings.HasSuffix(lines[0], "<<'END'")
	for n < len(lines) && (strings.HasSuffix(lines[n-1], `\`) || document && lines[n-1] != "END") {
		n++
	}
	return n
}
