package doctest

import (
	"path"
	"slices"
	"strings"
	"testing"
)

// check does all that can be done for a page, and leaves what is wrong in its problems.
func (sh *shell) check(t *testing.T, p *page, pages []*page, snippets map[*step]string) {
	checkLinks(p, pages)
	for _, span := range p.spans {
		sh.source.checkNames(p, span)
		sh.source.checkPaths(p, span)
		sh.checkMention(p, span)
	}
	for _, s := range p.steps {
		sh.source.checkGoTest(p, s.excerpt)
		if len(s.unmet()) > 0 {
			sh.source.checkPaths(p, s.excerpt)
			sh.checkParses(p, s.excerpt)
		}
	}
	sh.run(t, p, snippets)
}

func TestManual(t *testing.T) {
	sh := newShell(t, must(readSource()))
	var pages []*page
	for _, name := range sh.source.files {
		if path.Ext(name) == ".md" {
			pages = append(pages, parsePage(name, read(name)))
		}
	}
	snippets, err := sh.buildSnippets(t, pages)
	if err != nil {
		t.Fatal(err)
	}
	readme := pages[slices.IndexFunc(pages, func(p *page) bool { return p.path == "README.md" })]
	for _, p := range pages {
		t.Run(p.path, func(t *testing.T) {
			t.Parallel()
			if path.Dir(p.path) == "docs" && !slices.ContainsFunc(readme.links, func(e excerpt) bool { return e.text == p.path }) {
				t.Error("the README does not link to it")
			}
			sh.check(t, p, pages, snippets)
			for _, problem := range p.problems {
				t.Error(problem)
			}
		})
	}
	t.Run("lies", sh.testLies)
}

// lies are pages, with ' for a backtick, and the problem that each must have.
var lies = map[string]string{
	"'''sh\nlowp inspect e9m9\ntrue\n'''":                           `status "2", not 0`,
	"'''sh\nif\n'''":                                                "the shell gives",
	"'''console\n$ echo one\ntwo\n'''":                              "but the page shows",
	"'''console\n$ echo one\n'''":                                   "but the page shows",
	"'''console\n$ seq 3\n1\n...\n2\n'''":                           "but the page shows",
	"'''console\n$ true\n$ echo $?\n1\n'''":                         `status "0", not 1`,
	"'''go\nfmt.Println(1 + 1) // 3\n'''":                           "but the page shows",
	"'''go\nn, err := strconv.Atoi(\"x\")\n_ = n\n'''":              "invalid syntax",
	"'''go\nfunc TestLie(t *testing.T) { t.Fail() }\n'''":           "FAIL: TestLie",
	"<!-- output-of echo 1 -->\n'''json\n2\n'''":                    "but the page shows",
	"'''python\nprint(1)\n'''":                                      "nothing runs",
	"'''sh\ntrue":                                                   "never ends",
	"text\n\n    lowp bench":                                        "only a block",
	"<!-- skip -->\n'''sh\ntrue\n'''":                               "unknown mark",
	"<!-- needs no-such-tool -->\n'''sh\nlowp gemm --round x\n'''":  "--round",
	"<!-- needs no-such-tool -->\n'''sh\nsh bench/none.sh\n'''":     "does not exist",
	"<!-- needs no-such-tool -->\n'''sh\ngo test ./mx -run Xy\n'''": "no test matches",
	"<!-- needs no-such-tool -->\n'''sh\ngo test ./docs\n'''":       "has no tests",
	"'lowp inspect missing.npy'":                                    `status "2", not 0`,
	"'lowp transmute'":                                              "has no command",
	"'lowp convert --trans-b'":                                      "no flag",
	"'--trans'":                                                     "no flag",
	"'gemm.Multiply'":                                               "not declared",
	"'gemm.Options.Gamma'":                                          "not declared",
	"'Mode.Clamp'":                                                  "not declared",
	"'QuantizeOnto'":                                                "nowhere in the code",
	"'max_error_field'":                                             "nowhere in the code",
	"'LOWP_SHORT=1'":                                                "nothing reads",
	"'missing.go'":                                                  "no file",
	"[a](missing.md)":                                               "leads nowhere",
	"# One\n[a](#two)":                                              "leads nowhere",
}

func (sh *shell) testLies(t *testing.T) {
	t.Parallel()
	parse := func(text string) *page { return parsePage("lie.md", strings.ReplaceAll(text, "'", "`")) }
	var pages []*page
	want := map[*page]string{}
	for text, problem := range lies {
		pages = append(pages, parse(text))
		want[pages[len(pages)-1]] = problem
	}
	snippets := must(sh.buildSnippets(t, pages))
	for _, p := range pages {
		if sh.check(t, p, []*page{p}, snippets); !strings.Contains(strings.Join(p.problems, "\n"), want[p]) {
			t.Errorf("want the problem %q, got %q", want[p], p.problems)
		}
	}
	if _, err := sh.buildSnippets(t, []*page{parse("\n'''go\nfmt.Printn()\n'''")}); err == nil || !strings.Contains(err.Error(), "lie.md:3") {
		t.Errorf("a snippet that does not compile gives %v", err)
	}
}
