package golden

// The causes that [Check] adds to those of [Compare]. Each is a fault that reproduces
// a sample of the failures. Of the others it names [CauseNibbles] and [CauseFlush], also for
// an operand, and [CauseBytes], [CauseTranspose], [CauseLayout], [CauseFactor],
// [CauseRounding], [CauseSaturation] and [CauseConstant].
const (
	CauseDropped  CauseKind = "k-dropped"  // the products of some k are missing
	CauseRepeated CauseKind = "k-repeated" // they count twice, or stand in for others
	CauseMisread  CauseKind = "k-misread"  // an operand is read at another k than the other
	CausePadding  CauseKind = "padding"    // what lies beyond K is read

	CauseScaleShifted CauseKind = "scale-shifted" // a block gets the scale of another block or line
	CauseScaleStale   CauseKind = "scale-stale"   // a scale is kept for later blocks
	CauseScaleSwapped CauseKind = "scale-swapped" // neighbouring scales, or those of A and B, change places
	CauseScaleLayout  CauseKind = "scale-layout"  // the scales are read in another layout, or with another stride or block
	CauseScaleValue   CauseKind = "scale-value"   // a scale is ignored, applied twice, inverted or decoded wrongly
	CauseGlobalScale  CauseKind = "global-scale"  // likewise, an operand's global scale
	CauseScaleOrder   CauseKind = "scale-order"   // an integer product's scales and bias are applied in another order

	CauseSign          CauseKind = "sign-lost"      // an operand's sign is lost
	CauseLowBits       CauseKind = "low-bits"       // its low bits are
	CauseType          CauseKind = "wrong-type"     // its codes are read as another type's, as FNUZ for OCP
	CauseDecoding      CauseKind = "decoding"       // some of its codes get a wrong value
	CauseOperandLayout CauseKind = "operand-layout" // it is read in another layout, or with another stride

	CauseAccumulator CauseKind = "accumulator" // the sums keep too few bits
	CausePermuted    CauseKind = "permuted"    // rows, columns or tiles are in the places of others
	CauseGroup       CauseKind = "wrong-group" // rows meet the weights, scales or bias of another expert

	CauseAlpha     CauseKind = "alpha"
	CauseBeta      CauseKind = "beta" // or C
	CauseBias      CauseKind = "bias"
	CauseZeroPoint CauseKind = "zero-point"
)
