package ascend

import (
	"fmt"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/manifest"
)

// caseNames maps each name in use, in lower case, to where it was given. Some
// file systems ignore letter case.
type caseNames map[string]string

// add accepts a name that can be one folder, beside the others, on any system.
func (used caseNames) add(name, where string) error {
	key := strings.ToLower(name)
	if first, taken := used[key]; taken {
		return fmt.Errorf("%w: case name %q is also that of %s", lowp.ErrValue, name, first)
	}
	if fault := manifest.NameFault(name); fault != "" {
		return fmt.Errorf("%w: case name %.80q cannot name a folder: %s", lowp.ErrValue, name, fault)
	}
	used[key] = where
	return nil
}
