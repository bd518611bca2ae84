// Ways to turn an operand into 16-bit values with rows along K. They close the gate unless every value is exact,
// and none that was a normal number becomes subnormal.
#pragma once

#include "packed.cuh"

// Decodes eight elements at a time through tables in shared memory: of the codes, with one BF16 for a byte and two for
// a pair of nibbles, and of the scales, if those are bytes. A block that does not fit becomes NaN.
// E4M3 can become halves instead, and then its float32 scales are all rest.
template <bool NIBBLES> INLINE void widen_span(const WidenJob &job, int row, int first, const Gate &gate) {
  __shared__ uint32_t table[WIDEN_THREADS];
  __shared__ float scale_table[WIDEN_THREADS];
  constexpr int BATCH = WIDEN_SPAN / 8 / 32;
  const Operand &src = job.src;
  const int pieces = ceil_div(src.cols, 8), from = min(row, src.rows - 1), t = threadIdx.x;
  const bool bytes = src.scales.data && src.scales.storage == BYTE;
  uint2 codes[BATCH];
  uint32_t scales[BATCH];
#pragma unroll
  for (int i = 0; i < BATCH; i++) {
    const int piece = min(first + 32 * i, pieces - 1), block = piece * 8 >> job.col_shift;
    codes[i] = NIBBLES ? uint2{__ldcs(row_of<uint32_t>(src.codes, from) + piece), 0} : __ldcs(row_of<uint2>(src.codes, from) + piece);
    scales[i] = bytes             ? __ldg(row_of<uint8_t>(src.scales, from >> job.row_shift) + block)
                : src.scales.data ? __ldg(row_of<uint32_t>(src.scales, from >> job.row_shift) + block)
                                  : ONE_BITS;
  }
  table[t] = NIBBLES ? to_pair(BF16, src.codes.table[t % 16], src.codes.table[t / 16]) : to_pair(job.dst.storage, src.codes.table[t], 0);
  if (bytes) scale_table[t] = src.scales.table[t];
  __syncthreads();
  if (row >= src.rows) return;
#pragma unroll
  for (int i = 0; i < BATCH; i++) {
    const int piece = first + 32 * i;
    if (piece >= pieces) break;
    if (const int past = 8 * piece + 8 - src.cols; past > 0) (uint64_t &)codes[i] &= ~0ull >> (NIBBLES ? 32 + 4 * past : 8 * past);
    uint32_t v[4];
#pragma unroll
    for (int j = 0; j < 4; j++) {
      const uint32_t two = (j < 2 ? codes[i].x : codes[i].y) >> (j % 2 * 16);
      v[j] = NIBBLES ? table[codes[i].x >> (8 * j) & 255] : permute(table[two & 255], table[two >> 8 & 255], 0x5410);
    }
    float scale = bytes ? scale_table[scales[i]] : __uint_as_float(scales[i]);
    if (!NIBBLES && job.dst.storage == F16) {
      if (extreme_rest(scale)) refuse(gate), scale = NAN;
      if (job.rests.data && piece % (STEP / 8) == 0) row_of<float>(job.rests, piece / (STEP / 8))[row] = scale;
      row_of<uint4>(job.dst, row)[piece] = {v[0], v[1], v[2], v[3]};
      continue;
    }
    const float size = fabsf(scale);
    if (size > job.max_scale || (size < job.min_scale && size != 0)) {
      const bool zeros = !((v[0] | v[1] | v[2] | v[3]) & 0x7FFF7FFF) && !isinf(size);
      if (scale = zeros ? 0 : NAN; !zeros) refuse(gate);
    }
    if (job.rests.data) {
      // A block of zeros may have lost its scale above, but the rest belongs to all the blocks of the step.
      if (piece % (STEP / 8) == 0) row_of<float>(job.rests, piece / (STEP / 8))[row] = rest_of(__uint_as_float(scales[i]));
      scale = isnan(scale) ? scale : power_of(scale);
    }
    const uint32_t by = to_pair(BF16, scale, scale);
    row_of<uint4>(job.dst, row)[piece] = {mul_bf16x2(v[0], by), mul_bf16x2(v[1], by), mul_bf16x2(v[2], by), mul_bf16x2(v[3], by)};
  }
}

// The fast way, to BF16: aligned rows of narrow elements along K, in blocks whose sides are powers of two.
KERNEL __launch_bounds__(WIDEN_THREADS) widen(const __grid_constant__ WidenParams p) {
  launch_dependents();
  const WidenJob &job = p.jobs[blockIdx.y];
  const uint32_t spans = ceil_div(job.src.cols, WIDEN_SPAN), warp = blockIdx.x * (WIDEN_THREADS / 32) + threadIdx.x / 32;
  const int row = warp / spans, first = warp % spans * (WIDEN_SPAN / 8) + threadIdx.x % 32;
  if (job.src.codes.storage == NIBBLE) widen_span<true>(job, row, first, p.gate);
  else widen_span<false>(job, row, first, p.gate);
}

// Writes each aligned row of halves as two rows of BF16 that add up to it: its leading 8 bits, and the other 3.
KERNEL __launch_bounds__(WIDEN_THREADS) split_halves(const __grid_constant__ SplitParams p) {
  launch_dependents();
  const int64_t index = (int64_t)blockIdx.x * WIDEN_THREADS + threadIdx.x, pieces = ceil_div(p.cols, 8), row = index / pieces, piece = index % pieces;
  if (row >= p.rows) return;
  const uint4 in = row_of<uint4>(p.src, row)[piece];
  const uint32_t words[4] = {in.x, in.y, in.z, in.w};
  uint32_t high[4], low[4];
  auto remainder = [](float x) { return isinf(x) ? 0 : x - __uint_as_float(__float_as_uint(x) & 0xFFFF0000); };
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const float x = from_f16(words[i]), y = from_f16(words[i] >> 16);
    high[i] = permute(__float_as_uint(x), __float_as_uint(y), 0x7632), low[i] = to_pair(BF16, remainder(x), remainder(y));
  }
  row_of<uint4>(p.dst, 2 * row)[piece] = {high[0], high[1], high[2], high[3]};
  row_of<uint4>(p.dst, 2 * row + 1)[piece] = {low[0], low[1], low[2], low[3]};
}

// The general way, to BF16 or F16: any type, block shape, alignment and orientation.
KERNEL __launch_bounds__(256) pack(const __grid_constant__ PackParams p) {
  __shared__ uint16_t tile[PACK_TILE][PACK_TILE + 2];
  const int rows = p.transposed ? p.src.cols : p.src.rows, width = p.dst.stride / 2, across = ceil_div(width, PACK_TILE);
  const int row0 = blockIdx.x / across * PACK_TILE, k0 = blockIdx.x % across * PACK_TILE;
  const int x = threadIdx.x % PACK_TILE;
  bool exact = true;
#pragma unroll 4
  for (int y = threadIdx.x / PACK_TILE; y < PACK_TILE; y += 256 / PACK_TILE) {
    const int row = (p.transposed ? k0 : row0) + y, col = (p.transposed ? row0 : k0) + x;
    const double v = row < p.src.rows && col < p.src.cols ? value(p.src, row, col) : 0;
    const uint16_t bits = to_pair(p.dst.storage, v, 0);
    exact &= v != v || v == (p.dst.storage == F16 ? from_f16(bits) : from_bf16(bits));
    if (p.src.codes.storage != p.dst.storage) exact &= v == 0 || bits & (p.dst.storage == F16 ? 0x7C00 : 0x7F80);
    (p.transposed ? tile[x][y] : tile[y][x]) = bits;
  }
  if (!exact) refuse(p.gate);
  __syncthreads();
  for (int y = threadIdx.x / PACK_TILE; y < PACK_TILE; y += 256 / PACK_TILE)
    if (row0 + y < rows && k0 + x < width) row_of<uint16_t>(p.dst, row0 + y)[k0 + x] = tile[y][x];
}
