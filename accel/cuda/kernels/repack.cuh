// Writes E2M1 or E4M3 weights in the order of packed.cuh. A thread block makes one slab, and each thread takes 32
// elements of a row.
//
// A block of weights whose scale would take one of them out of BF16's normal range becomes NaN and closes the gate.
#pragma once

#include <cuda/std/type_traits>

#include "packed.cuh"

// Loads the codes from column k on, with zeros past the edges.
template <int WORDS> INLINE void load_codes(uint32_t (&w)[WORDS], const RepackParams &p, int row, int k) {
  const View &v = p.src.codes;
  const bool inside = row < p.dst.rows && k + 32 <= p.dst.cols;
  if (inside && !p.transposed && v.bits == WORDS && ((uint64_t)v.data | v.stride) % 16 == 0) {
#pragma unroll
    for (int i = 0; i < WORDS / 4; i++) (uint4 &)w[4 * i] = __ldcs(row_of<uint4>(v, row) + k / 32 * (WORDS / 4) + i);
    return;
  }
#pragma unroll
  for (int i = 0; i < WORDS; i++) {
    w[i] = 0;
#pragma unroll 1
    for (int j = 0, at = k + i * 32 / WORDS; j < 32 / WORDS && at < p.dst.cols && row < p.dst.rows; j++, at++) {
      const int r = p.transposed ? at : row, c = p.transposed ? row : at;
      const uint32_t code = v.bits == 4 ? row_of<uint8_t>(v, r)[c / 2] >> c % 2 * 4 : row_of<uint8_t>(v, r)[c];
      w[i] |= (code & (1 << WORDS) - 1) << j * WORDS;
    }
  }
}

INLINE float scale_at(const RepackParams &p, uint32_t row, uint32_t k) {
  if (!p.src.scales.data || row >= p.dst.rows || k >= p.dst.cols) return 1;
  return element(p.src.scales, (p.transposed ? k : row) / p.src.block_rows, (p.transposed ? row : k) / p.src.block_cols);
}

template <int PACKING> INLINE void repack(const RepackParams &p) {
  constexpr int PLANES = SLAB_PLANES(PACKING), WORDS = 4 * PLANES, BLOCKS = PACKING == PACKED_NVFP4 ? 2 : 1, BYTES = SLAB_BYTES(PACKING);
  constexpr uint32_t SIGNS = PLANES == 1 ? 0x88888888 : 0x80808080;
  using Codes = cuda::std::conditional_t<PLANES == 1, E2M1Codes, E4M3Codes>;
  __shared__ __align__(16) uint8_t slab[BYTES];
  const int steps = ceil_div(p.dst.cols, STEP), r = threadIdx.x / 4, part = threadIdx.x % 4;
  const int row = blockIdx.x / steps * SLAB_ROWS + r, k = blockIdx.x % steps * STEP + part * 32;
  launch_dependents();
  alignas(16) uint32_t in[WORDS];
  load_codes(in, p, row, k);

  uint32_t stored = 0, high = 0, low = 0;
  float scale;
#pragma unroll
  for (int b = 0; b < BLOCKS; b++) {
    scale = scale_at(p, row, k + 16 * b);
    uint32_t *w = in + b * WORDS / BLOCKS, any = 0, nans = 0;
#pragma unroll
    for (int i = 0; i < WORDS / BLOCKS; i++) any |= w[i] & ~SIGNS, nans |= PLANES == 2 ? (w[i] & ~SIGNS) + 0x01010101 : 0;
    const uint32_t bits = __float_as_uint(fabsf(scale)), field = bits >> 23;
    const bool nan = isnan(scale) || nans & SIGNS, numbers = !nan && (any || isinf(scale)) && scale != 0;
    const bool fits = field >= Codes::MIN_FIELD && field <= Codes::MAX_FIELD;
    if (numbers && !fits) refuse(p.gate);
    if (numbers) high = max(high, field), low = max(low, 255 - field);
    const uint32_t code = numbers && fits ? (bits + (p.dst.bias << 23)) >> (16 + scale_shift(PACKING)) & 255 : numbers || nan ? 255 : 0;
    stored |= code << 8 * (part * BLOCKS + b) % 32;
#pragma unroll
    for (int i = 0; i < WORDS / BLOCKS; i++) w[i] = !numbers || !fits ? 0 : PACKING != PACKED_FP8 && scale < 0 ? w[i] ^ SIGNS : w[i];
  }
  if (p.survey) {
    high = __reduce_max_sync(ALL_LANES, high), low = __reduce_max_sync(ALL_LANES, low);
    if (threadIdx.x % 32 == 0 && high > p.survey[0]) atomicMax(p.survey, high);
    if (threadIdx.x % 32 == 0 && low > p.survey[1]) atomicMax(p.survey + 1, low);
  }
  stored |= __shfl_xor_sync(ALL_LANES, stored, 1);
  if (BLOCKS == 1) stored |= __shfl_xor_sync(ALL_LANES, stored, 2);
  uint32_t *scales = (uint32_t *)(slab + PLANES * PLANE_BYTES) + r * SLAB_WORDS(PACKING);
  if (part % (4 / BLOCKS) == 0) scales[part / 2] = rotate_right(stored, 32 - scale_shift(PACKING));
  if (PACKING == PACKED_FP8 && part == 0) scales[1] = __float_as_uint(rest_of(scale));

#pragma unroll
  for (int t = 0; t < 4; t++) {
    uint32_t out[PLANES] = {};
#pragma unroll
    for (int i = 0; i < 4; i++) {  // elements 8i + 2t and the next
      const uint32_t pair = PLANES == 1 ? permute(in[i] & 0x0F0F0F0F, in[i] >> 4 & 0x0F0F0F0F, 0x8480 + 0x0101 * t) * 0x1040
                                        : permute(in[(2 * i + t / 2) % WORDS], 0, t % 2 ? 0xB3A2 : 0x9180) << 4;
      out[i / Codes::PAIRS] |= Codes::place(pair & Codes::MASK, i % Codes::PAIRS);
    }
#pragma unroll
    for (int i = 0; i < PLANES; i++) ((uint32_t *)(slab + part * PLANES / 4 * PLANE_BYTES + plane_offset(r)))[4 * t + (part * PLANES + i) % 4] = out[i];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < BYTES / 16; i += 4 * SLAB_ROWS) ((uint4 *)(p.dst.codes.data + (int64_t)blockIdx.x * BYTES))[i] = ((uint4 *)slab)[i];
}

#define REPACK_KERNEL(name, packing) \
  KERNEL __launch_bounds__(4 * SLAB_ROWS, 6) repack_##name(const __grid_constant__ RepackParams p) { repack<packing>(p); }
REPACK_KERNEL(mxfp4, PACKED_MXFP4)
REPACK_KERNEL(nvfp4, PACKED_NVFP4)
REPACK_KERNEL(mxfp8, PACKED_MXFP8)
REPACK_KERNEL(fp8, PACKED_FP8)
