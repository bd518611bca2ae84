// How a thread of the narrow kernels reads one row of the weights from a stage in shared memory.
//
// A step of 128 elements has four parts of 32. Of each part, thread t of the four that share the row takes the pairs
// (8i + 2t, 8i + 2t + 1). A line gives each pair as two BF16 that are too small by 2^UNBIAS, and has the step's scales
// in the form of packed.cuh.
#pragma once

#include <cuda/std/type_traits>
#include <cuda_bf16.h>

#include "packed.cuh"
#include "sm90.cuh"

INLINE __nv_bfloat162 as_bf16x2(uint32_t bits) { return (const __nv_bfloat162 &)bits; }
INLINE uint32_t bits_of(__nv_bfloat162 x) { return (const uint32_t &)x; }

// The larger magnitudes of two pairs of BF16, with signs that mean nothing.
INLINE uint32_t larger(uint32_t x, uint32_t y) {
  uint32_t r;
  asm("max.xorsign.abs.bf16x2 %0, %1, %2;" : "=r"(r) : "r"(x), "r"(y));
  return r;
}

// A row of a slab, which repack has made ready.
template <int PACKING> struct Line {
  static constexpr int PLANES = SLAB_PLANES(PACKING), WORDS = SLAB_WORDS(PACKING), SLAB = SLAB_BYTES(PACKING);
  using Codes = cuda::std::conditional_t<PLANES == 1, E2M1Codes, E4M3Codes>;
  uint4 codes;
  uint32_t scales[WORDS];

  // Reads a part of row r + j of the slab at the given address.
  template <bool BOOST> INLINE void load(const LayerParams &, uint32_t slab, int r, int j, int part) {
    if (part * PLANES % 4 == 0) codes = shared_vector(slab + part * PLANES / 4 * PLANE_BYTES + plane_offset(r + j) + threadIdx.x % 4 * 16);
#pragma unroll
    for (int i = 0; i < WORDS; i++)
      if (part == 0) scales[i] = shared_word(slab + PLANES * PLANE_BYTES + ((r + j) * WORDS + i) * 4);
  }

  INLINE uint32_t pair(int part, int i) const {
    const int word = (part * PLANES + i / Codes::PAIRS) % 4;
    return Codes::pair(word == 0 ? codes.x : word == 1 ? codes.y : word == 2 ? codes.z : codes.w, i % Codes::PAIRS);
  }
};

// E4M3 weights as the user has them. TMA has put 128 rows in the stage, under the 128-byte swizzle, and a word for each
// row follows them: a float32 scale, or four E8M0 ones. These read row r + j, where r is even and j is 0 or 1.
struct NaturalRows {
  static constexpr int SLAB = SLAB_ROWS * (STEP + 4);

  static INLINE uint32_t word(uint32_t tile, int r, int j) { return shared_word(tile + 128 * STEP + 4 * (r + j)); }
  static INLINE uint4 sixteen(uint32_t tile, int r, int j, int index) { return shared_vector((tile + r * STEP + r % 8 * 16 ^ (index ^ j) * 16) + j * STEP); }
};

// A row of those, which makes on the way the checks that repack would.
template <> struct Line<NATURAL> : NaturalRows {
  static constexpr uint32_t NAN_CODE = 0x07F0;  // the magnitude that a NaN is read as
  uint32_t pairs[4], scales[2], fields;
  uint32_t peak = 0;     // the two largest magnitudes so far
  uint32_t extreme = 0;  // is not zero if BF16 cannot hold some weight

  // Without BOOST the scale must be a float32.
  template <bool BOOST> INLINE void load(const LayerParams &p, uint32_t tile, int r, int j, int part) {
    if (part == 0) split_scale<BOOST>(word(tile, r, j), BOOST && p.weights.source.scales.storage == BYTE);
    const uint32_t own_bytes = 0x9180 + 0x2222 * (threadIdx.x % 4);
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const uint4 codes = sixteen(tile, r, j, 2 * part + half);
      pairs[2 * half] = permute(codes.x, codes.y, own_bytes) << 4 & E4M3Codes::MASK;
      pairs[2 * half + 1] = permute(codes.z, codes.w, own_bytes) << 4 & E4M3Codes::MASK;
    }
    const uint32_t largest = larger(larger(pairs[0], pairs[1]), larger(pairs[2], pairs[3]));
    peak = larger(peak, largest);
    // A block of zeros may have any scale. The NaN scale is read as infinity, which makes NaN of them.
    if (BOOST && (fields >> 8 * part & 255) - E4M3Codes::MIN_FIELD > E4M3Codes::MAX_FIELD - E4M3Codes::MIN_FIELD) extreme |= largest & 0x7FFF7FFF;
  }

  // Of a float32 scale, the elements take as much of the exponent as one multiplication can give them, and the sums take the rest.
  template <bool BOOST> INLINE void split_scale(uint32_t word, bool e8m0) {
    const uint32_t field = min(max(word >> 23 & 255, E4M3Codes::MIN_FIELD), 254 - E4M3Codes::UNBIAS);
    fields = e8m0 ? word : (field + (BOOST ? 0 : E4M3Codes::UNBIAS)) * 0x01010101;
    scales[0] = rotate_right(fields, 32 - scale_shift(NATURAL));
    scales[1] = e8m0 ? ONE_BITS : __float_as_uint(__uint_as_float(word) * __uint_as_float((254 - field) << 23));
    extreme |= isinf(__uint_as_float(scales[1]));
  }

  INLINE uint32_t pair(int, int i) const { return pairs[i]; }

  // Whether any of the row's four threads has met a NaN. The whole warp calls it.
  INLINE bool has_nan() const {
    return __ballot_sync(ALL_LANES, (peak >> 16 & 0x7FFF) == NAN_CODE || (peak & 0x7FFF) == NAN_CODE) >> (threadIdx.x & 28) & 15;
  }
};

// Pair i of a part as weights. BOOST is for stored scales that are too small by a power of two, which is given as BF16.
template <int PACKING, bool BOOST> INLINE uint32_t weight_pair(const Line<PACKING> &line, int part, int i, uint32_t boost) {
  const int block = PACKING == PACKED_NVFP4 ? 2 * part + i / 2 : part;
  const __nv_bfloat162 both = as_bf16x2(scale_pair(PACKING, line.scales[block / 4], block % 2));
  __nv_bfloat162 x = as_bf16x2(line.pair(part, i));
  if (BOOST) x = __hmul2(x, as_bf16x2(boost));
  return bits_of(__hmul2(x, block & 2 ? __high2bfloat162(both) : __low2bfloat162(both)));
}

// Two halves from two BF16 that are 2^112 times smaller, which gives both types the same exponent field. NaN stays NaN.
INLINE uint32_t as_halves(uint32_t pair) { return (pair << 3 & 0x7FF87FF8) | (pair & 0x80008000); }

// Pair i of a part as halves. The power of two, given as BF16, takes every weight into their range.
template <int PACKING> INLINE uint32_t half_pair(const Line<PACKING> &line, int part, int i, uint32_t power) {
  return as_halves(bits_of(__hmul2(as_bf16x2(weight_pair<PACKING, false>(line, part, i, 0)), as_bf16x2(power))));
}

// A natural row that the hardware turns into halves, NaN included. Its scale, a float32, is all left to multiply the sums.
struct HalfLine : NaturalRows {
  uint32_t pairs[4], scales[2], extreme = 0;

  template <bool> INLINE void load(const LayerParams &, uint32_t tile, int r, int j, int part) {
    if (part == 0) scales[1] = word(tile, r, j), extreme |= extreme_rest(__uint_as_float(scales[1]));
    const uint32_t own_bytes = 0x10 + 0x22 * (threadIdx.x % 4);
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const uint4 codes = sixteen(tile, r, j, 2 * part + half);
      pairs[2 * half] = f16_of_e4m3x4(permute(codes.x, codes.y, own_bytes)).x;
      pairs[2 * half + 1] = f16_of_e4m3x4(permute(codes.z, codes.w, own_bytes)).x;
    }
  }
};

INLINE uint32_t half_pair(const HalfLine &line, int, int i, uint32_t) { return line.pairs[i]; }
