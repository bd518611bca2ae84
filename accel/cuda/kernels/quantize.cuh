// Quantisation to MX formats, whose scales are E8M0, and the general kernels for every format.
#pragma once

#include "ratio.cuh"
#include "sink.cuh"
#include "vector.cuh"

INLINE uint32_t scale_code(uint32_t u, const Rule &rule) {
  return u >= rule.first_nan ? 255 : u <= rule.last_zero ? 0 : min(((u + rule.add) >> 23) - rule.emax, 254);
}

// MXINT8's elements, which have six bits of fraction.
INLINE Packet<BYTE, 16> encode_int8(const float (&x)[16]) {
  Packet<BYTE, 16> out;
  auto code = [&](int i) { return __float_as_uint(fminf(fmaxf(x[i] * 64, -128), 127) + 0x1.8p23f); };  // in its low byte
#pragma unroll
  for (int i = 0; i < 4; i++) out.w[i] = gather<0>(code(4 * i), code(4 * i + 1), code(4 * i + 2), code(4 * i + 3));
  return out;
}

// Blocks of 32 along aligned rows. Two neighbouring threads share one.
template <int SRC, int DST, bool INTEGERS = false> INLINE void quantize_span(const VectorParams &p, const Rule &rule) {
  const Span<16> span(p);
  if (span.row >= p.rows) return;
  Packet<SRC, 16> in[span.BATCH];
  span.load(in, p.src);
#pragma unroll
  for (int i = 0; i < span.BATCH; i++) {
    float x[16];
#pragma unroll
    for (int j = 0; j < 16; j++) x[j] = in[i].value(j, nullptr);
    const uint32_t own = __float_as_uint(largest(x)), scale = scale_code(max(own, __shfl_xor_sync(ALL_LANES, own, 1)), rule);
    // A float's emax is at least 2, so that its reciprocal is a normal number.
    const float reciprocal = INTEGERS ? from_e8m0(254 - scale) : __uint_as_float((254 - scale) << 23);
#pragma unroll
    for (float &v : x) v = __fmul_rn(v, reciprocal);
    Packet<DST, 16> codes;
    if constexpr (INTEGERS) codes = encode_int8(x);
    else codes = encode<DST>(x, p.narrow);
    if (!span.has(i)) continue;
    row_of<Packet<DST, 16>>(p.dst, span.row)[span.at(i)] = scale == 255 ? Packet<DST, 16>{} : codes;
    if (threadIdx.x % 2 == 0) row_of<uint8_t>(p.scales, span.row)[span.at(i) / 2] = scale;
  }
}

#define QUANTIZE_KERNEL(name, source)                                                               \
  KERNEL __launch_bounds__(ELEMENT_THREADS, 4) name(const __grid_constant__ VectorQuantizeParams p) { \
    if (p.vector.dst.storage == NIBBLE) quantize_span<source, NIBBLE>(p.vector, p.rule);            \
    else if (p.integers) quantize_span<source, BYTE, true>(p.vector, p.rule);                       \
    else quantize_span<source, BYTE>(p.vector, p.rule);                                             \
  }
QUANTIZE_KERNEL(quantize_f16, F16)
QUANTIZE_KERNEL(quantize_bf16, BF16)
QUANTIZE_KERNEL(quantize_f32, F32)

// The general way has two passes. In the first, each warp finds the scales of whole blocks, or one thread if they are small.
KERNEL __launch_bounds__(ELEMENT_THREADS) find_scales(const __grid_constant__ QuantizeParams p) {
  const int64_t across = (p.sink.cols - 1) / p.block_cols + 1, blocks = ((p.sink.rows - 1) / p.block_rows + 1) * across;
  const int lanes = (int64_t)p.block_rows * p.block_cols > 256 ? 32 : 1, lane = threadIdx.x % lanes;
  const int64_t first = ((int64_t)blockIdx.x * ELEMENT_THREADS + threadIdx.x) / lanes;
  for (int64_t block = first; block < blocks; block += (int64_t)gridDim.x * ELEMENT_THREADS / lanes) {
    const int64_t row0 = block / across * p.block_rows, col0 = block % across * p.block_cols;
    uint32_t u = 0;
    for (int64_t row = row0; row < min(row0 + p.block_rows, p.sink.rows) && p.ratio.fixed == 0; row++) {
#pragma unroll 1
      for (int64_t col = col0 + lane; col < min(col0 + p.block_cols, p.sink.cols); col += lanes)
        u = max(u, __float_as_uint(element(p.src, row, col)) & 0x7FFFFFFF);
    }
    if (lanes > 1) u = __reduce_max_sync(ALL_LANES, u);
    if (lane > 0) continue;
    if (p.ratio.fault) choose_scale(settled(p.ratio), __uint_as_float(u), p.scales, block / across, block % across, true);
    else row_of<uint8_t>(p.scales, block / across)[block % across] = scale_code(u, p.rule);
  }
}

KERNEL __launch_bounds__(ELEMENT_THREADS) quantize(const __grid_constant__ QuantizeParams p) {
  const float global = settled(p.ratio).global;
  fill(p.sink, [&](uint32_t row, uint32_t col) {
    if (p.ratio.fault) {
      const float x = element(p.src, row, col), quotient = x / __fmul_rn(element(p.scales, row / p.block_rows, col / p.block_cols), global);
      if (!isfinite(x)) *p.ratio.fault = 1;
      return from_result((x == 0 || quotient == 0) && p.scales.storage == BYTE ? 0 : quotient);
    }
    const int scale = row_of<uint8_t>(p.scales, row / p.block_rows)[col / p.block_cols];
    Number x = decode(p.src, load_code(p.src, row, col));
    x.exp += 127 - scale + p.shift;
    return scale == 255 ? Number{} : x;
  });
}
