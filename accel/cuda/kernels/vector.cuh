// Conversion and dequantisation to nearest even, at the speed of memory.
#pragma once

#include <cuda/std/type_traits>

#include "common.cuh"

template <int STORAGE> constexpr int BITS = STORAGE == NIBBLE ? 4 : STORAGE == BYTE ? 8 : STORAGE == F32 ? 32 : 16;

// N neighbouring elements as they lie in memory.
template <int STORAGE, int N> struct alignas(N * BITS<STORAGE> < 128 ? N * BITS<STORAGE> / 8 : 16) Packet {
  static constexpr int B = BITS<STORAGE>;
  using Word = cuda::std::conditional_t<N * B == 16, uint16_t, uint32_t>;
  Word w[(N * B + 31) / 32];

  INLINE uint32_t code(int i) const { return w[i * B / 32] >> (i * B % 32) & ~0u >> (32 - B); }

  INLINE float value(int i, const float *table) const {
    if constexpr (STORAGE == F32) return __uint_as_float(w[i]);
    if constexpr (STORAGE == BF16) return __uint_as_float(i % 2 ? w[i / 2] & 0xFFFF0000 : w[i / 2] << 16);
    if constexpr (STORAGE == F16) return from_f16(code(i));
    return table[code(i)];
  }

  // The hardware's widening of a half does not keep a NaN's sign.
  INLINE bool negative(int i, const float *table) const { return STORAGE == F16 ? code(i) >> 15 : __float_as_int(value(i, table)) < 0; }
};

// The part of a row that a warp takes, in packets of N elements.
template <int N> struct Span {
  static constexpr int BATCH = SPAN / 32 / N;
  uint32_t row;
  int64_t first, packets;

  INLINE Span(const VectorParams &p, uint32_t block = blockIdx.x) : packets(p.cols / N) {
    const uint32_t warp = block * (ELEMENT_THREADS / 32) + threadIdx.x / 32;
    row = warp / p.spans, first = (int64_t)(warp % p.spans) * (SPAN / N) + threadIdx.x % 32;
  }

  INLINE int64_t at(int i) const { return first + 32 * i; }
  INLINE bool has(int i) const { return at(i) < packets; }

  template <class P> INLINE void load(P (&batch)[BATCH], const View &v) const {
#pragma unroll
    for (int i = 0; i < BATCH; i++) batch[i] = has(i) ? row_of<P>(v, row)[at(i)] : P{};
  }
};

// The largest magnitude, or a NaN if there is one.
template <int N> INLINE float largest(const float (&x)[N]) {
  float m = 0;
#pragma unroll
  for (float v : x) asm("max.NaN.f32 %0, %0, %1;" : "+f"(m) : "f"(fabsf(v)));
  return m;
}

// Adds a number so large that its last place is the narrow type's at x's exponent, which makes the adder round x and
// count its quanta. That number's own low bits hold the rest of the code, so the code is the sum's low byte.
INLINE uint32_t narrow_magnitude(float x, const Narrow &n) {
  const float a = fminf(fabsf(x), n.limit);
  return __float_as_uint(a + __uint_as_float((max(__float_as_uint(a), n.least) >> 23) * n.magic_step + n.magic_base));
}

// The same byte of each of four words.
template <int I> INLINE uint32_t gather(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return permute(permute(a, b, 0x40 + 0x11 * I), permute(c, d, 0x40 + 0x11 * I), 0x5410);
}

INLINE uint32_t narrow_four(const float *x, const Narrow &n) {
  const uint32_t magnitudes = gather<0>(narrow_magnitude(x[0], n), narrow_magnitude(x[1], n), narrow_magnitude(x[2], n), narrow_magnitude(x[3], n));
  const uint32_t signs = gather<3>(__float_as_uint(x[0]), __float_as_uint(x[1]), __float_as_uint(x[2]), __float_as_uint(x[3]));
  return magnitudes | (signs & ((magnitudes + 0x7F7F7F7F) | n.signed_zero) & 0x80808080) >> n.sign_shift;
}

// Rounds anything but NaN.
template <int STORAGE, int N> INLINE Packet<STORAGE, N> encode(const float (&x)[N], const Narrow &n) {
  Packet<STORAGE, N> out;
  auto cut = [&](int i) { return fmaxf(fminf(x[i], n.limit), -n.limit); };
#pragma unroll
  for (int i = 0; i < N * BITS<STORAGE> / 32; i++) {
    if constexpr (STORAGE == F32) {
      out.w[i] = __float_as_uint(cut(i));
    } else if constexpr (STORAGE == BYTE) {
      out.w[i] = narrow_four(x + 4 * i, n);
    } else if constexpr (STORAGE == NIBBLE) {
      const uint32_t lo = narrow_four(x + 8 * i, n), hi = narrow_four(x + 8 * i + 4, n);
      out.w[i] = permute(lo | lo >> 4, hi | hi >> 4, 0x6420);
    } else {
      out.w[i] = to_pair(STORAGE, cut(2 * i), cut(2 * i + 1));
    }
  }
  return out;
}

INLINE float from_e8m0(uint32_t code) { return __uint_as_float(code == 0 ? 0x00400000 : code == 255 ? 0x7FC00000 : code << 23); }

// The scale of the element in a given column of a row. That of a byte is left as its code.
INLINE uint32_t block_scale(const VectorParams &p, uint32_t row, int64_t col) {
  const uint8_t *scales = row_of<uint8_t>(p.scales, row >> p.row_shift);
  const int64_t block = col >> p.col_shift;
  return p.scales.storage == F32 ? __ldg((const uint32_t *)scales + block) : __ldg(scales + block);
}

// x * y, rounded to odd, so that rounding it again to 16 bits is rounding the true product once.
INLINE float mul_to_odd(float x, float y) {
  const float down = __fmul_rd(x, y);
  return __float_as_uint(down) & 1 ? down : __fmul_ru(x, y);
}

// ANY_SCALES is for scales other than E8M0 for every 32 elements. If they are bytes, their values follow the codes' in the table.
template <int SRC, int DST, bool ANY_SCALES> INLINE void convert_span(const VectorParams &p, const float *table) {
  constexpr int B = BITS<DST>, N = B <= 8 ? 16 : 128 / B;
  const Span<N> span(p);
  if (span.row >= p.rows) return;
  Packet<SRC, N> in[span.BATCH];
  span.load(in, p.src);
  uint32_t scales[span.BATCH];
  if constexpr (ANY_SCALES) {
#pragma unroll
    for (int i = 0; i < span.BATCH; i++) scales[i] = span.has(i) ? block_scale(p, span.row, span.at(i) * N) : 0;
  } else if constexpr (BITS<SRC> <= 8) {
#pragma unroll
    for (int i = 0; i < span.BATCH; i++) scales[i] = p.scales.data && span.has(i) ? row_of<uint8_t>(p.scales, span.row)[span.at(i) * N / 32] : 127;
  }
#pragma unroll
  for (int i = 0; i < span.BATCH; i++) {
    float x[N];
    if constexpr (ANY_SCALES) {
      float scale = p.scales.storage == F32 ? __uint_as_float(scales[i]) : table[256 + scales[i]];
      scale = p.divides ? scale / p.global : scale * p.global;  // in float32, as in package mx
#pragma unroll
      for (int j = 0; j < N; j++) x[j] = DST == F32 ? in[i].value(j, table) * scale : mul_to_odd(in[i].value(j, table), scale);
    } else {
#pragma unroll
      for (int j = 0; j < N; j++) x[j] = BITS<SRC> <= 8 ? in[i].value(j, table) * from_e8m0(scales[i]) : in[i].value(j, table);
    }
    Packet<DST, N> out = encode<DST>(x, p.narrow);
    if (isnan(largest(x))) {
#pragma unroll
      for (int j = 0; j < N; j++) {
        const uint32_t mask = ~0u >> (32 - B) << (j * B % 32), nan = in[i].negative(j, table) ? p.nan[1] : p.nan[0];
        if (isnan(x[j])) out.w[j * B / 32] = out.w[j * B / 32] & ~mask | nan << (j * B % 32);
      }
    }
    if (span.has(i)) row_of<Packet<DST, N>>(p.dst, span.row)[span.at(i)] = out;
  }
}

// A source of at most 8 bits goes only to the wider types.
template <int SRC, bool ANY_SCALES = false> INLINE void convert_from(const VectorParams &p) {
  __shared__ float table[(1 + ANY_SCALES) * ELEMENT_THREADS];
  if constexpr (BITS<SRC> <= 8) {
    table[threadIdx.x] = p.src.table[threadIdx.x];
    if constexpr (ANY_SCALES) table[256 + threadIdx.x] = p.scales.table[threadIdx.x];
    __syncthreads();
  } else {
    if (p.dst.storage == NIBBLE) return convert_span<SRC, NIBBLE, false>(p, table);
    if (p.dst.storage == BYTE) return convert_span<SRC, BYTE, false>(p, table);
  }
  if (SRC != F16 && p.dst.storage == F16) convert_span<SRC, F16, ANY_SCALES>(p, table);
  if (SRC != BF16 && p.dst.storage == BF16) convert_span<SRC, BF16, ANY_SCALES>(p, table);
  if (SRC != F32 && p.dst.storage == F32) convert_span<SRC, F32, ANY_SCALES>(p, table);
}

#define CONVERT_KERNEL(name, storage) \
  KERNEL __launch_bounds__(ELEMENT_THREADS, 4) name(const __grid_constant__ VectorParams p) { convert_from<storage>(p); }
CONVERT_KERNEL(convert_nibble, NIBBLE)
CONVERT_KERNEL(convert_byte, BYTE)
CONVERT_KERNEL(convert_f16, F16)
CONVERT_KERNEL(convert_bf16, BF16)
CONVERT_KERNEL(convert_f32, F32)
KERNEL __launch_bounds__(ELEMENT_THREADS, 4) dequantize_nibble(const __grid_constant__ VectorParams p) { convert_from<NIBBLE, true>(p); }
KERNEL __launch_bounds__(ELEMENT_THREADS, 4) dequantize_byte(const __grid_constant__ VectorParams p) { convert_from<BYTE, true>(p); }
