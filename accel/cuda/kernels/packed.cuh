// Packed weights: FP4 or FP8 codes and their scales, in the order in which the narrow kernels hand them to wgmma.
//
// The matrix is padded with zeros to whole slabs, which follow each other along K. A slab has one plane of codes for
// FP4 and two for FP8, then a word or two of scales for each row. In a plane a row has 64 bytes, of which each of the
// four threads that share the row in wgmma takes 16.
//
// wgmma wants of thread t the pairs of elements (8i + 2t, 8i + 2t + 1), each as two BF16 in a register. A word of codes
// holds four such pairs of FP4 or two of FP8, its bits so arranged that a shift and a mask bring a pair's sign,
// exponent and fraction to their places in BF16. That number is the element divided by 2^UNBIAS, subnormals included.
// One multiplication by the stored scale then gives the weight.
//
// A block that holds a NaN is stored as zeros under a scale of infinity, since all that it touches is NaN anyway.
#pragma once

#include "common.cuh"

constexpr uint32_t ONE_BITS = 0x3F800000;

// A float32 scale is a power of two, which joins the elements, times a rest between 1 and 2 in magnitude, which
// multiplies their sum. No sum can then overflow where the true one does not.
INLINE float power_of(float scale) { return __uint_as_float(__float_as_uint(scale) & 0x7F800000); }
INLINE float rest_of(float scale) { return __uint_as_float(__float_as_uint(scale) & 0x807FFFFF | ONE_BITS); }

// Halves have no room for that power, so a whole scale is then the rest. Two that are not extreme keep every sum a normal float32.
INLINE bool extreme_rest(float scale) { return (fabsf(scale) > 0x1p40f) | ((fabsf(scale) < 0x1p-50f) & (scale != 0)); }

INLINE uint32_t rotate_right(uint32_t x, int n) { return __funnelshift_r(x, x, n); }

struct E2M1Codes {
  static constexpr int UNBIAS = 126, PAIRS = 4;
  static constexpr uint32_t MIN_FIELD = 2, MAX_FIELD = 252;  // of a scale's exponent, under which every element is a normal BF16
  static constexpr uint32_t MASK = 0x81C081C0;

  static INLINE uint32_t pair(uint32_t word, int i) {
    return i == 0 ? word & MASK : i == 1 ? word << 4 & MASK : i == 2 ? rotate_right(word, 6) & MASK : (word << 6 & 0x80C080C0) | (word >> 2 & 0x01000100);
  }

  // The inverse of pair.
  static INLINE uint32_t place(uint32_t pair, int i) {
    return i == 0 ? pair : i == 1 ? pair >> 4 : i == 2 ? rotate_right(pair, 26) : (pair & 0x80C080C0) >> 6 | (pair & 0x01000100) << 2;
  }
};

struct E4M3Codes {
  static constexpr int UNBIAS = 120, PAIRS = 2;
  static constexpr uint32_t MIN_FIELD = 10, MAX_FIELD = 246;
  static constexpr uint32_t MASK = 0x87F087F0;

  static INLINE uint32_t pair(uint32_t word, int i) { return i == 0 ? word & MASK : (word << 4 & 0x80F080F0) | (word >> 4 & 0x07000700); }
  static INLINE uint32_t place(uint32_t pair, int i) { return i == 0 ? pair : (pair & 0x80F080F0) >> 4 | (pair & 0x07000700) << 4; }
};

// A stored scale is eight bits of a positive BF16, from bit scale_shift up: its exponent field or, for NVFP4, three
// bits of fraction and five of an exponent field whose other bits are ones. A word of four is rotated left by that shift.
__host__ __device__ constexpr int scale_shift(int packing) { return packing == PACKED_NVFP4 ? 4 : 7; }

// Scales j and j + 2 of a word, as BF16.
INLINE uint32_t scale_pair(int packing, uint32_t word, int j) {
  return (rotate_right(word, 8 * j) & 0x00FF00FF << scale_shift(packing)) | (packing == PACKED_NVFP4 ? 0x70007000 : 0);
}

// Where a row's codes start in a plane. Rows two and four apart, which neighbouring threads read, get different banks.
INLINE int plane_offset(int row) { return (row ^ ((row >> 1 ^ row >> 2) & 1)) * 64; }

INLINE double packed_value(const Operand &x, uint32_t row, uint32_t col) {
  const int planes = SLAB_PLANES(x.packing), r = row % SLAB_ROWS, k = col % STEP, word = k / 32 * planes + k / 16 % planes;
  const uint8_t *slab = x.codes.data + ((int64_t)(row / SLAB_ROWS) * ceil_div(x.cols, STEP) + col / STEP) * SLAB_BYTES(x.packing);
  const uint32_t codes = ((const uint32_t *)(slab + word / 4 * PLANE_BYTES + plane_offset(r)))[k / 2 % 4 * 4 + word % 4];
  const uint32_t *scales = (const uint32_t *)(slab + planes * PLANE_BYTES) + r * SLAB_WORDS(x.packing);
  const int block = x.packing == PACKED_NVFP4 ? k / 16 : k / 32;
  const uint32_t pair = planes == 1 ? E2M1Codes::pair(codes, k / 8 % 4) : E4M3Codes::pair(codes, k / 8 % 2);
  const int exponent = (planes == 1 ? E2M1Codes::UNBIAS : E4M3Codes::UNBIAS) - x.bias;
  const double v = (double)from_bf16(pair >> k % 2 * 16) * from_bf16(scale_pair(x.packing, scales[block / 4], block % 2) >> (block & 2) * 8);
  return v * __hiloint2double((1023 + exponent) << 20, 0) * (x.packing == PACKED_FP8 ? __uint_as_float(scales[1]) : 1);
}

// An element times its block's scale, which is exact in float64.
INLINE double value(const Operand &x, uint32_t row, uint32_t col) {
  if (x.packing != NATURAL) return packed_value(x, row, col);
  const double v = element(x.codes, row, col);
  return x.scales.data ? v * element(x.scales, row / x.block_rows, col / x.block_cols) : v;
}
