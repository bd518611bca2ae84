// Quantisation under scales that are ratios: NVFP4's, which are E4M3, and float32 ones. Every float32 operation is that
// of package mx's default recipe.
#pragma once

#include "vector.cuh"

// Returns r with the scale of the whole tensor, if a kernel ahead has found that.
INLINE Ratio settled(Ratio r) {
  if (!r.found) return r;
  const float found = __ldg(r.found), scale = found == 0 ? 1 : found;
  if (r.fixed != 0) r.fixed = scale;
  else r.global = scale;
  return r;
}

// Returns the number that a block's elements are divided by, given their largest magnitude, and may store its scale.
INLINE float choose_scale(const Ratio &r, float amax, const View &scales, int64_t row, int64_t col, bool store) {
  if (!isfinite(amax)) *r.fault = 1;
  float scale = r.fixed != 0 ? r.fixed : amax / __fmul_rn(r.largest, r.global);
  if (scale == 0) scale = 1;
  if (scales.storage == F32) {
    if (store) row_of<float>(scales, row)[col] = scale;
    return scale;
  }
  // Adding a number whose last place is E4M3's at the scale's exponent rounds it.
  scale = fminf(fmaxf(scale, 0x1p-9f), 448);
  const float large = __uint_as_float((max(__float_as_uint(scale) >> 23, 121) + 20) << 23);
  scale = __fsub_rn(__fadd_rn(scale, large), large);
  if (store) row_of<uint8_t>(scales, row)[col] = __float_as_uint(scale * 0x1p-120f) >> 20;
  return __fmul_rn(scale, r.global);
}

// Divides and rounds 16 elements. Where nothing can overflow or lose bits, a product with the rounded reciprocal and one
// correction give the rounded quotient. NVFP4 writes a quotient of exactly -0 as +0.
template <int SRC, int DST> INLINE Packet<DST, 16> encode_quotients(float (&x)[16], float amax, float by, const Narrow &narrow) {
  if (by >= 0x1p-60f && by <= 0x1p60f && amax <= 0x1p60f) {
    if (DST == NIBBLE && by > (SRC == F32 ? 1 : 4096)) {  // under a smaller divisor no quotient underflows to zero
#pragma unroll
      for (float &v : x) v = fabsf(v) * 0x1p100f <= by * 0x1p-50f ? 0 : v;
    }
    const float reciprocal = __frcp_rn(by);
#pragma unroll
    for (float &v : x) {
      const float q = fmaf(v, reciprocal, DST == NIBBLE ? 0.0f : -0.0f);
      v = fmaf(-fmaf(by, q, -v), reciprocal, q);
    }
  } else {
#pragma unroll
    for (float &v : x) v = DST == NIBBLE ? (v == 0 ? 0 : __fadd_rn(v / by, 0)) : v / by;  // NVFP4's divisor can underflow to 0
  }
  return encode<DST>(x, narrow);
}

template <int SRC> INLINE float unpack(float (&x)[16], const Packet<SRC, 16> &in) {
#pragma unroll
  for (int j = 0; j < 16; j++) x[j] = in.value(j, nullptr);
  return largest(x);
}

// Blocks of 16 to 512 elements along aligned rows, which neighbouring threads share, or one fixed scale for all.
// It starts from the end of the source, which is what the largest kernel has left in L2.
template <int SRC, int DST> INLINE void ratio_span(const VectorParams &p, const Ratio &given) {
  const Span<16> span(p, gridDim.x - 1 - blockIdx.x);
  if (span.row >= p.rows) return;
  Packet<SRC, 16> in[span.BATCH];
  span.load(in, p.src);
  const Ratio ratio = settled(given);
  const int sharers = ratio.fixed != 0 ? 1 : 1 << (p.col_shift - 4);
#pragma unroll
  for (int i = 0; i < span.BATCH; i++) {
    float x[16];
    uint32_t amax = __float_as_uint(unpack(x, in[i]));
    for (int d = 1; d < sharers; d *= 2) amax = max(amax, __shfl_xor_sync(ALL_LANES, amax, d));
    const bool first = ratio.fixed != 0 ? span.row == 0 && span.at(i) == 0 : span.has(i) && threadIdx.x % sharers == 0;
    const float by = choose_scale(ratio, __uint_as_float(amax), p.scales, span.row, span.at(i) >> (p.col_shift - 4), first);
    const Packet<DST, 16> codes = encode_quotients<SRC, DST>(x, __uint_as_float(amax), by, p.narrow);
    if (span.has(i)) row_of<Packet<DST, 16>>(p.dst, span.row)[span.at(i)] = codes;
  }
}

// The largest of a number from each thread of the block.
INLINE uint32_t block_max(uint32_t u) {
  __shared__ uint32_t of_warps[ELEMENT_THREADS / 32];
  if (u = __reduce_max_sync(ALL_LANES, u); threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = u;
  __syncthreads();
  return __reduce_max_sync(ALL_LANES, of_warps[threadIdx.x % (blockDim.x / 32)]);
}

// Larger blocks of FP8, such as tiles or whole rows: one for each thread block, which holds the first packets in
// registers and reads any others twice. Their sides are powers of two, or cover the matrix.
template <int SRC> INLINE void ratio_region(const VectorParams &p, const Ratio &ratio) {
  constexpr int HELD = SRC == F32 ? 2 : 4;
  const uint32_t across = ((p.cols - 1) >> p.col_shift) + 1, down = blockIdx.x / across, along = blockIdx.x % across;
  const uint32_t row0 = down << p.row_shift, first = along << (p.col_shift - 4);
  const uint32_t width = min((uint32_t)(p.cols / 16) - first, 1u << (p.col_shift - 4)), packets = min(p.rows - row0, 1u << p.row_shift) * width;
  auto load = [&](uint32_t i) { return row_of<Packet<SRC, 16>>(p.src, row0 + i / width)[first + i % width]; };
  Packet<SRC, 16> held[HELD];
  float x[16];
  uint32_t amax = 0;
#pragma unroll
  for (int i = 0; i < HELD; i++) held[i] = threadIdx.x + i * blockDim.x < packets ? load(threadIdx.x + i * blockDim.x) : Packet<SRC, 16>{};
#pragma unroll 2
  for (uint32_t i = threadIdx.x + HELD * blockDim.x; i < packets; i += blockDim.x) amax = max(amax, __float_as_uint(unpack(x, load(i))));
#pragma unroll
  for (const Packet<SRC, 16> &in : held) amax = max(amax, __float_as_uint(unpack(x, in)));
  const float top = __uint_as_float(block_max(amax)), by = choose_scale(ratio, top, p.scales, down, along, threadIdx.x == 0);
#pragma unroll 1
  for (uint32_t i = threadIdx.x, turn = 0; i < packets; i += blockDim.x, turn++) {
    unpack(x, turn < HELD ? held[0] : load(i));
#pragma unroll
    for (int j = 1; j < HELD; j++) held[j - 1] = held[j];
    row_of<Packet<BYTE, 16>>(p.dst, row0 + i / width)[first + i % width] = encode_quotients<SRC, BYTE>(x, top, by, p.narrow);
  }
}

// Raises *p.quotient to the largest magnitude of a matrix over p.divisor. It takes aligned rows 16 elements at a time.
template <int SRC> INLINE void find_largest(const LargestParams &p) {
  const int64_t across = (p.cols + 15) / 16, step = (int64_t)gridDim.x * ELEMENT_THREADS;
  const bool aligned = ((uint64_t)p.src.data | p.src.stride) % 16 == 0;
  uint32_t amax = 0;
  for (int64_t i = (int64_t)blockIdx.x * ELEMENT_THREADS + threadIdx.x; i < p.rows * across; i += step) {
    const int64_t row = p.rows == 1 ? 0 : i / across, col = (i - row * across) * 16;
    if (float x[16]; aligned && col + 16 <= p.cols) {
      amax = max(amax, __float_as_uint(unpack(x, row_of<Packet<SRC, 16>>(p.src, row)[col / 16])));
      continue;
    }
#pragma unroll 1
    for (int64_t j = col; j < min(col + 16, p.cols); j++) amax = max(amax, __float_as_uint(element(p.src, row, j)) & 0x7FFFFFFF);
  }
  if (amax = block_max(amax); threadIdx.x == 0) atomicMax(p.quotient, __float_as_uint(__uint_as_float(amax) / p.divisor));
}

#define RATIO_KERNELS(name, source)                                                                           \
  KERNEL __launch_bounds__(ELEMENT_THREADS, 4) ratio_##name(const __grid_constant__ VectorQuantizeParams p) {  \
    if (p.vector.dst.storage == NIBBLE) ratio_span<source, NIBBLE>(p.vector, p.ratio);                        \
    else ratio_span<source, BYTE>(p.vector, p.ratio);                                                         \
  }                                                                                                           \
  KERNEL __launch_bounds__(ELEMENT_THREADS, 3) region_##name(const __grid_constant__ VectorQuantizeParams p) { \
    ratio_region<source>(p.vector, p.ratio);                                                                  \
  }                                                                                                           \
  KERNEL __launch_bounds__(ELEMENT_THREADS, LARGEST_BLOCKS) largest_##name(const __grid_constant__ LargestParams p) { find_largest<source>(p); }
RATIO_KERNELS(f16, F16)
RATIO_KERNELS(bf16, BF16)
RATIO_KERNELS(f32, F32)
