package doctest

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// foreignWords look like lowp's names, but belong to others or are put together at run time.
var foreignWords = regexp.MustCompile(`^(ARGUMENT|PATH|TMPDIR|Into|X_\w+|ACL_|case_\d|nvjet_\w+|to_blocked|find_package|EXPECT_TRUE|SIGURG|SA_ONSTACK|(Value|Type|NotImplemented|Runtime)Error|CopyUbNZ2NZForScale)$`)

var (
	qualifiedName = regexp.MustCompile(`(?:^|[^\w./-])((\w+)(?:\.[A-Z]\w*)+)`)
	loneName      = regexp.MustCompile(`^([A-Z]\w+|[a-z]+_\w+)($|[({\[])`)
	pathPattern   = regexp.MustCompile(`(?:^|[ =])(?:\./|` + module + `/)?(\.?\w+)(/[\w./-]*\w)`)
	goFilePattern = regexp.MustCompile(`^\w+\.go$`)
)

// checkNames looks up the Go names, JSON fields and files of code in backticks.
func (s *source) checkNames(p *page, e excerpt) {
	for _, m := range qualifiedName.FindAllStringSubmatch(e.text, -1) {
		name, first := m[1], m[2]
		switch {
		case outsiders[first] != "":
		case s.packages[first] != "" || first[0] <= 'Z':
			if !s.declared[name] {
				p.errorf(e.line, "%s is not declared", name)
			}
		case !s.words[path.Ext(name)[1:]]: // a member of some variable
			p.errorf(e.line, "%s is not declared", name)
		}
	}
	if m := loneName.FindStringSubmatch(e.text); m != nil && !s.hasWord(m[1]) && !foreignWords.MatchString(m[1]) {
		p.errorf(e.line, "%s is nowhere in the code", m[1])
	}
	if goFilePattern.MatchString(e.text) && !slices.ContainsFunc(s.files, func(name string) bool { return path.Base(name) == e.text }) {
		p.errorf(e.line, "no file is called %s", e.text)
	}
}

// hasWord also knows the columns of case files, which the code spells in lower case and without underscores.
func (s *source) hasWord(word string) bool {
	column := strings.ToLower(strings.ReplaceAll(word, "_", ""))
	return s.words[word] || s.switches[word] || strings.Contains(word, "_") && s.words[column]
}

// checkPaths looks up the test switches in some code, and the paths that start with a folder of the repository.
func (s *source) checkPaths(p *page, e excerpt) {
	for _, m := range pathPattern.FindAllStringSubmatch(e.text, -1) {
		if exists(m[1]) && !exists(m[1]+m[2]) {
			p.errorf(e.line, "%s does not exist", m[1]+m[2])
		}
	}
	for _, variable := range switchPattern.FindAllString(e.text, -1) {
		if !s.switches[variable] {
			p.errorf(e.line, "nothing reads %s", variable)
		}
	}
}

var (
	testFilter = regexp.MustCompile(`-(?:run|bench|fuzz) '?([^' ]+)`)
	testFolder = regexp.MustCompile(` (\./\S*)`)
	changeDir  = regexp.MustCompile(` -C (\S+)`)
)

// checkGoTest looks up the packages and functions that a go test command names, since it passes if a filter matches nothing.
func (s *source) checkGoTest(p *page, e excerpt) {
	if !strings.Contains(e.text, "go test ") {
		return
	}
	var base string
	if m := changeDir.FindStringSubmatch(e.text); m != nil {
		base = m[1]
	}
	var functions []string
	for _, m := range testFolder.FindAllStringSubmatch(e.text, -1) {
		dir := path.Join(base, m[1])
		if functions = append(functions, s.tests[dir]...); s.tests[dir] == nil && path.Base(dir) != "..." {
			p.errorf(e.line, "%s has no tests", dir)
		}
	}
	for _, m := range testFilter.FindAllStringSubmatch(e.text, -1) {
		filter, _, _ := strings.Cut(m[1], "/")
		if filter != "^$" && !slices.ContainsFunc(functions, regexp.MustCompile(filter).MatchString) {
			p.errorf(e.line, "no test matches %s", filter)
		}
	}
}

func checkLinks(p *page, pages []*page) {
	for _, link := range p.links {
		if strings.HasPrefix(link.text, "https://") {
			continue
		}
		file, anchor, _ := strings.Cut(link.text, "#")
		target := p.path
		if file != "" {
			target = path.Join(path.Dir(p.path), file)
		}
		i := slices.IndexFunc(pages, func(q *page) bool { return q.path == target })
		if i < 0 && !exists(target) || anchor != "" && (i < 0 || !pages[i].anchors[anchor]) {
			p.errorf(link.line, "the link to %s leads nowhere", link.text)
		}
	}
}
