package checkpoint

import (
	"regexp"
	"slices"
	"strings"
)

// Loaders match the configuration against their own names for the modules, and
// those often start otherwise than the checkpoint's: language_model.model.layers
// is model.language_model.layers in transformers, and bert.pooler may be pooler.
// So a module is named by the shortest end of its name that tells it apart.

// outsideBlocks matches the modules with no number among the parts of their names:
// heads, poolers and projectors, those that the checkpoint lacks included.
const outsideBlocks = `re:[^.]+(\.\D[^.]*)*$`

// ignorePatterns returns the kept modules, and patterns that match them under other prefixes.
func ignorePatterns(kept, quantized []string) []string {
	var patterns, rest []string
	allInBlocks := !slices.ContainsFunc(quantized, func(m string) bool { return !inBlock.MatchString(m) })
	if allInBlocks {
		patterns = append(patterns, outsideBlocks)
	}
	partlyQuantized := map[string]bool{}
	for _, m := range quantized {
		if tower := towerName.FindStringSubmatch(m); tower != nil {
			partlyQuantized[tower[1]] = true
		}
	}
	for _, m := range kept {
		switch tower := towerName.FindStringSubmatch(m); {
		case allInBlocks && !inBlock.MatchString(m+"."):
		case tower != nil && !partlyQuantized[tower[1]]: // engines have their own names for all inside it
			patterns = append(patterns, `re:(.*\.)?`+regexp.QuoteMeta(tower[1])+`\.`)
		default:
			rest = append(rest, m)
			if parent, name := splitModule(m); name == "gate" { // transformers has both names for a router
				rest = append(rest, parent+"router")
			}
		}
	}
	patterns = append(patterns, patternsFor(rest, quantized)...)
	slices.Sort(patterns)
	return append(kept, slices.DeleteFunc(slices.Compact(patterns), func(p string) bool { return !strings.HasPrefix(p, "re:") })...)
}

// patternsFor returns patterns that match the wanted modules and none of the others in all.
func patternsFor(wanted, all []string) (patterns []string) {
	if len(wanted) == 0 {
		return nil
	}
	isWanted, taken := map[string]bool{}, map[string]bool{}
	for _, m := range wanted {
		isWanted[m] = true
	}
	for _, m := range all {
		if !isWanted[m] {
			for _, end := range endings(m) {
				taken[end] = true
			}
		}
	}
	for _, m := range wanted {
		ends := endings(m)
		if i := slices.IndexFunc(ends, func(end string) bool { return !taken[end] }); i >= 0 {
			m = `re:(.*\.)?` + ends[i] + "$"
		}
		patterns = append(patterns, m)
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// endings returns regular expressions for the ends of a module's name, shortest
// first: those that take any number for each number, then the literal ones.
func endings(module string) (ends []string) {
	parts := strings.Split(module, ".")
	for _, anyNumber := range []bool{true, false} {
		var end string
		for _, part := range slices.Backward(parts) {
			isNumber := strings.Trim(part, "0123456789") == ""
			if part = regexp.QuoteMeta(part); isNumber && anyNumber {
				part = `\d+`
			}
			if end != "" {
				part += `\.`
			}
			if end = part + end; !isNumber {
				ends = append(ends, end)
			}
		}
	}
	return ends
}
