package gemm

import "github.com/lowp/lowp/internal/enum"

// ScaleOrder says how a kernel applies the scales that its chip's instruction does not.
type ScaleOrder uint8

// The orders. With sa and sb the scales of A and B:
const (
	// ScalesTogether multiplies a sum by float32(sa·sb).
	ScalesTogether ScaleOrder = iota
	// ScalesAFirst multiplies it by sa and then by sb. At a promotion, only the second is fused with the addition.
	ScalesAFirst
	// ScalesBFirst is ScalesAFirst the other way round.
	ScalesBFirst
	// ScalesDecoded multiplies each element by its block's scale in float32, before [Chip.Widen] rounds it.
	ScalesDecoded
)

var scaleOrders = enum.New[ScaleOrder]("order of scales", "together", "a-first", "b-first", "decoded")

// ParseScaleOrder returns the order with the name that [ScaleOrder.String] gives, in any letter case.
func ParseScaleOrder(name string) (ScaleOrder, error) { return scaleOrders.Parse(name) }

// String returns together, a-first, b-first or decoded.
func (o ScaleOrder) String() string { return scaleOrders.String(o) }

// MarshalText returns the name that String gives.
func (o ScaleOrder) MarshalText() ([]byte, error) { return scaleOrders.Marshal(o) }

// UnmarshalText accepts the names that [ParseScaleOrder] does.
func (o *ScaleOrder) UnmarshalText(text []byte) error {
	return enum.Unmarshal(o, text, ParseScaleOrder)
}
