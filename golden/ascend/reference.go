package ascend

import "github.com/lowp/lowp/internal/enum"

// Reference names the arithmetic of [LtMatmul].
type Reference uint8

// The references.
const (
	// Standard reads every code as its format defines it, and rounds the exact
	// result to float32 and from there to BF16, both to nearest even.
	Standard Reference = iota
	// Upstream is the CPU golden of the vendor's test. It reads the E4M3 values
	// 256 to 448 and NaN as zero, scale 0 as zero and scale 255 as infinity; it
	// scales elements in float32, sums in float64, and truncates to BF16.
	Upstream
)

var references = enum.New[Reference]("reference", "standard", "upstream")

// ParseReference returns the reference with the name that [Reference.String]
// gives, in any letter case.
func ParseReference(name string) (Reference, error) { return references.Parse(name) }

// String returns standard or upstream.
func (r Reference) String() string { return references.String(r) }

// MarshalText returns the name that String gives.
func (r Reference) MarshalText() ([]byte, error) { return references.Marshal(r) }

// UnmarshalText accepts the names that [ParseReference] does.
func (r *Reference) UnmarshalText(text []byte) error { return enum.Unmarshal(r, text, ParseReference) }
