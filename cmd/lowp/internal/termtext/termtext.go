// Package termtext makes names from files and command lines safe to print.
package termtext

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape returns s with control characters, direction overrides and invalid
// UTF-8 spelled as Go escapes, so that s cannot move the cursor, recolour the
// terminal or forge a line. Everything else, backslashes included, is kept.
func Escape(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || n > 1) {
			b.WriteString(s[:n])
		} else {
			quoted := strconv.Quote(s[:n])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[n:]
	}
	return b.String()
}

// EscapeJSON returns an equivalent JSON text without the control characters and
// direction overrides that JSON allows inside strings.
func EscapeJSON(text string) string {
	return unprintable.ReplaceAllStringFunc(text, func(char string) string {
		return fmt.Sprintf(`\u%04x`, []rune(char)[0])
	})
}

var unprintable = regexp.MustCompile(`[\x{7F}-\x{9F}\x{202A}-\x{202E}\x{2066}-\x{2069}]`)
