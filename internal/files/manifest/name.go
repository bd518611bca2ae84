package manifest

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

const maxNameBytes = 255

// reservedName matches the manifest and the devices of Windows. They are refused
// everywhere, so that a case file works on every system or on none.
var reservedName = regexp.MustCompile(`^(manifest\.json|(con|prn|aux|nul|com\d|lpt\d)(\..*)?)$`)

// NameFault says why a name cannot be that of a case's folder on every system,
// or returns "" if it can.
func NameFault(name string) string {
	switch {
	case name == "" || len(name) > maxNameBytes:
		return fmt.Sprintf("it must have 1 to %d bytes", maxNameBytes)
	case strings.ContainsRune(name, unicode.ReplacementChar):
		return "it is not UTF-8"
	case strings.ContainsAny(name, `/\:*?"<>|`):
		return `it holds one of / \ : * ? " < > |`
	case strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return "it holds a control character"
	case strings.TrimRight(name, ". ") != name:
		return "it ends in a dot or a space"
	case reservedName.MatchString(strings.ToLower(name)):
		return "it is reserved"
	}
	return ""
}
