// Arguments of the kernels. Both nvcc and cgo read this file, so the two sides cannot disagree on a layout.
#ifndef LOWP_PARAMS_H
#define LOWP_PARAMS_H

#include <stdint.h>

// DEVICE(T) is an address on the card: a pointer to the kernels, and a number to the host.
#ifdef __CUDACC__
#define DEVICE(T) T *
#else
#define DEVICE(T) uint64_t
#endif

// Storage says how an element lies in memory. Nibbles and bytes are decoded through a table.
enum Storage { NIBBLE, BYTE, F16, BF16, F32, F64, SIGNED, UNSIGNED };

// Gate lets a kernel report that the data do not suit its route. The kernels queued behind it then do nothing, and
// the host takes the next route. Each attempt has a new serial number, so that nothing needs clearing.
typedef struct {
  DEVICE(uint64_t) card;
  DEVICE(uint64_t) host;
  uint64_t serial;
} Gate;

// View is a matrix on the card.
typedef struct {
  DEVICE(uint8_t) data;
  DEVICE(const float) table;  // the value of each code, for NIBBLE and BYTE
  int64_t stride;             // in bytes
  int32_t storage, bits;
} View;

// Packing is an order of weights that the narrow kernels read; see packed.cuh. NATURAL is a matrix as users see it.
enum Packing { NATURAL, PACKED_MXFP4, PACKED_NVFP4, PACKED_MXFP8, PACKED_FP8 };

// Packed weights come in slabs of SLAB_ROWS rows by STEP elements. A step is also the depth of a stage in the ring.
enum { SLAB_ROWS = 64, STEP = 128, PLANE_BYTES = SLAB_ROWS * 64 };
#define SLAB_PLANES(packing) ((packing) >= PACKED_MXFP8 ? 2 : 1)
#define SLAB_WORDS(packing) ((packing) == PACKED_NVFP4 || (packing) == PACKED_FP8 ? 2 : 1)  // of scales, for each row
#define SLAB_BYTES(packing) (SLAB_PLANES(packing) * PLANE_BYTES + SLAB_WORDS(packing) * SLAB_ROWS * 4)

// Operand is a plain or block-scaled matrix. A plain one has no scale data.
typedef struct {
  View codes, scales;
  int32_t rows, cols, block_rows, block_cols;
  // Packed weights have their scales among their codes, each multiplied by 2^bias.
  int32_t packing, bias;
} Operand;

// Output is where a matrix kernel puts alpha * sum + bias, as F32, BF16 or F16.
typedef struct {
  View d;
  DEVICE(const float) bias;  // may be null; padded to whole tiles
  float alpha;
} Output;

// The wgmma kernels' tiles. A step covers 128 bytes of each row of B.
enum { TILE_M = 128, TILE_N = 256, STEP_BYTES = 128, WGMMA_THREADS = 384, WGMMA_SHARED = 227 * 1024 };

// Target is what normalize turns an operand into.
enum Target { TO_I8, TO_E4M3, TO_F16, TO_F16_SHUFFLED, TO_MULTIPLIERS };

typedef struct {
  Operand src;
  View dst;
  DEVICE(uint16_t) factors;  // BF16, one for each of padded_rows
  // Rows from first_late on, a whole number of tiles in, are only checked: the matrix kernel decodes them. If it does
  // so into dst, progress counts the rows taken, and then for each tile those finished.
  DEVICE(uint32_t) progress;
  int32_t first_late, padded_rows, target;
} NormalizeJob;

enum { NORMALIZE_THREADS = 128, REWRITTEN_ROWS = 4, CHECKED_ROWS = 16 };  // for each thread block

typedef struct {
  NormalizeJob jobs[2];
  Gate gate;
} NormalizeParams;

typedef struct {
  Output out;
  Gate gate;
  DEVICE(const uint16_t) row_factors;  // undo the normalisation of A; may be null
  DEVICE(const uint16_t) col_factors;  // likewise for B
  DEVICE(const uint32_t) multipliers;  // [steps][padded m] pairs of F16, when A is decoded in registers
  NormalizeJob late;                   // B's job, if it has late rows
  int32_t m, n, steps, band;           // band: see Tiles
} WgmmaParams;

typedef struct {
  Operand src;
  View dst;
  // If there are rests, dst takes only the power of two of each scale, and the remaining factor goes here, in a row
  // for each STEP columns.
  View rests;
  float min_scale, max_scale;  // the magnitudes under which every element fits BF16
  int32_t row_shift, col_shift;  // the logarithms of a block's sides
} WidenJob;

enum { WIDEN_THREADS = 256, WIDEN_SPAN = 2048 };  // a warp decodes WIDEN_SPAN elements of one row

typedef struct {
  WidenJob jobs[2];
  Gate gate;
} WidenParams;

typedef struct {
  View src, dst;
  int32_t rows, cols;
} SplitParams;

typedef struct {
  Operand src, dst;
  // May be null. Of the blocks that hold a number other than zero, it gets the largest exponent field of a scale, and
  // 255 less the smallest.
  DEVICE(uint32_t) survey;
  Gate gate;
  int32_t transposed;
} RepackParams;

// Groups cuts the rows of a product as gemm.Groups does. A plain product has a count of zero.
typedef struct {
  DEVICE(const uint8_t) list;  // may be null
  DEVICE(uint32_t) fault;      // is set if the list is not valid
  int64_t entry_pitch;
  int32_t count, entry_bytes, ends, align, stride;
} Groups;

// Weights is the B of one group.
typedef struct {
  Operand source;  // the values
  DEVICE(const uint8_t) slabs;
  // The kernel multiplies decoded codes by 2^boost and then by their stored scales, and its sums by 2^fold.
  // A kernel for halves applies the boost after the scales.
  int32_t boost, fold;
  int32_t transposed;  // the source is K x N
  float alpha;         // with the global scales
} Weights;

// Epilogue is what follows the sums. D and C have aligned rows of a multiple of 8 elements; they and the two rows of
// values are F32, BF16 or F16. Whatever is absent has no data.
typedef struct {
  View d, c, col_scale, bias;  // the last two have a row for each group, or a stride of zero
  View row_scales[2];          // F32, a row for each of D's or a stride of zero
  float beta;
  int32_t plain;  // only d counts
} Epilogue;

enum { WARP_FLAGS = 8, LAYER_THREADS = 384, LAYER_SHARED = 227 * 1024 };  // for a block

// LayerParams serves the narrow and the direct kernels.
typedef struct {
  int32_t m, n, steps, stages, band, cluster;
  int32_t share;   // the last waves of tiles are cut along K, so that all blocks have the same work
  int32_t once;    // the weights are read only once
  int32_t repacked;  // the weights may not have been written yet
  int32_t halves;  // 1 if each row of A has become two rows, whose sums are to be added
  int32_t patches;    // of a warp: one, or one for every 64 columns of a tile
  // TMA is slow to fill a tile past the end of A. So a tile with at most tail_rows rows left is loaded through a map of
  // that height, and its other rows keep what the stage held. Their sums are never stored.
  int32_t tail_rows;
  int32_t shifts[2][2];  // for A and B, the logarithms of the rows and the steps in a block
  int32_t steady[2];     // and whether a block covers K
  Groups groups;
  DEVICE(const Weights) table;  // for each group
  DEVICE(const uint8_t) maps;   // the tensor map of each group's weights
  DEVICE(float) partials;
  DEVICE(uint32_t) flags;  // zero between kernels
  DEVICE(const float) one;
  Weights weights;  // of a plain product, or of the first group
  Epilogue out;
  Operand a;
  View rests;  // see WidenJob
  Gate gate;
} LayerParams;

enum { PATCH_BYTES = 16 * 128, FACTOR_WARPS = 3, FACTOR_STEPS = 4, LINE_PADDING = 8 };  // see direct.cuh

enum { PACK_TILE = 64 };

typedef struct {
  Operand src;
  View dst;  // its rows are padded with zeros up to the stride
  Gate gate;
  int32_t transposed;
} PackParams;

enum { SKINNY_M = 16, SKINNY_N = 64, SKINNY_THREADS = 512, SKINNY_SHARED = SKINNY_THREADS / 32 * SKINNY_M * SKINNY_N * 4 };

typedef struct {
  Operand x, w;
  Output out;
  Gate gate;
} SkinnyParams;

enum { MMA_TILE = 128 };

typedef struct {
  View a, b, sums;  // the sums are padded to whole tiles
  Gate gate;
  int32_t m, n, k;
} MmaParams;

// These four lists have the values of their Go namesakes in format, lowp and round.
enum Kind { IEEE = 1, FN, FNUZ, FINITE, TAPERED, EXPONENT, SIGNED_INTEGER, UNSIGNED_INTEGER };
enum Rounding { NEAREST_EVEN = 1, NEAREST_AWAY, TOWARD_ZERO, UP, DOWN, TO_ODD, HYBRID, STOCHASTIC };
enum Cut { FLOOR, HALF_UP, HALF_EVEN, HALF_ODD };
enum Flags { INEXACT = 1, OVERFLOWED = 2, UNDERFLOWED = 4, WAS_NAN = 8 };

enum Class { ZERO, NONZERO, INFINITE, NOT_A_NUMBER };

typedef struct {
  uint64_t code;
  uint32_t flags;
} Rounded;

enum { TAPERED_LEAST = -22, TAPERED_BINADES = 38 };

// Rounder is a type and a mode. The host works out every special result with the CPU's own routine.
typedef struct {
  Rounded special[4][2];  // by class and sign; NONZERO stands for a value far out of range
  DEVICE(const uint32_t) noise;  // the caller's random numbers, or null
  uint64_t sign, max, inf, seed, offset;
  int32_t kind, mant, emin, emax, rounding, source_mant, noise_width, cut;
  uint8_t saturate, integral, magnitude, subnormal_up;
  uint8_t binade_code[TAPERED_BINADES], binade_mant[TAPERED_BINADES];  // of HiFloat8
} Rounder;

// Sink is a matrix that a general kernel fills with rounded values.
typedef struct {
  View dst;
  Rounder rounder;
  DEVICE(unsigned long long) counts;  // one for each flag; may be null
  int64_t rows, cols;
  int32_t shares_byte;  // a packed row ends in the low half of a byte whose high half must be kept
} Sink;

enum { ELEMENT_THREADS = 256 };

typedef struct {
  Sink sink;
  View src;
} ConvertParams;

// A warp of the vector kernels takes SPAN elements of one row. Rows are aligned and hold a multiple of 32 elements.
enum { SPAN = 1024 };

// Narrow describes rounding to nearest even into an IEEE-like type.
typedef struct {
  float limit;  // magnitudes are cut to this: the largest value, or the one that the overflow code would have
  // The rest serves types of at most 8 bits; see narrow_magnitude.
  uint32_t least;  // the least normal number, as float32 bits
  uint32_t magic_step, magic_base;
  uint32_t sign_shift;   // from bit 7 down to the sign bit
  uint32_t signed_zero;  // 0x80808080 if there is a -0, else 0
} Narrow;

typedef struct {
  View dst, src, scales;
  int32_t row_shift, col_shift;  // the logarithms of a block's sides
  float global;                  // multiplies or divides each scale, unless the scales are E8M0 for every 32 elements
  int32_t divides;
  Narrow narrow;
  uint32_t nan[2];  // the result of a NaN, by its sign
  uint32_t rows, spans;
  int64_t cols;
} VectorParams;

// Rule picks a block's E8M0 scale from the float32 bits u of its largest magnitude.
typedef struct {
  uint32_t add;        // to u, before its exponent field is taken
  uint32_t emax;       // taken from that field
  uint32_t last_zero;  // the greatest u that is given scale 0 in spite of the above
  uint32_t first_nan;  // the least u that is given the NaN scale
} Rule;

// Ratio picks a float32 or an E4M3 scale, which is the largest magnitude over that of an element.
typedef struct {
  DEVICE(uint32_t) fault;  // is set by a NaN or an infinity
  // May be null. What the largest kernel has found, which replaces fixed, or global if fixed is zero.
  DEVICE(const float) found;
  float largest;           // element
  float global;            // of E4M3 scales
  float fixed;             // unless it is zero, the scale of every block
} Ratio;

typedef struct {
  VectorParams vector;
  Rule rule;
  Ratio ratio;
  int32_t integers;  // the elements are MXINT8's
} VectorQuantizeParams;

typedef struct {
  Sink sink;
  View src, scales;
  Rule rule;
  Ratio ratio;
  int32_t block_rows, block_cols, shift;  // elements are multiplied by 2^shift before rounding
} QuantizeParams;

typedef struct {
  View src;
  DEVICE(uint32_t) quotient;  // the bits of a float32
  int64_t rows, cols;
  float divisor;
} LargestParams;

// So many blocks of that kernel fit a multiprocessor. A grid of no more goes through a matrix in step, and leaves its end in L2.
enum { LARGEST_BLOCKS = 6 };

typedef struct {
  Sink sink;
  Operand src;
  float global;
  int32_t divides;
} DequantizeParams;

enum { GENERAL_TILE = 64 };

typedef struct {
  Operand a, b;
  View sums;  // float64
  int32_t m, n, k, trans_a, trans_b;
} GeneralParams;

// Vector is a row, a column or a single value for all. Its value i is at (i * down, i * across).
typedef struct {
  View values;
  int32_t down, across;
} Vector;

// Whatever is absent has no data.
typedef struct {
  Sink sink;
  View sums, c;
  Vector bias, row_scale, col_scale;
  Gate gate;
  double alpha;
  float beta;
  int32_t cshuffle;
} FinishParams;

#endif
