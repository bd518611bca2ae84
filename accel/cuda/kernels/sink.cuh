// The general element-wise kernels: any types, modes, strides and alignment.
#pragma once

#include "round.cuh"

// Stores one or two neighbours, from an even column. A row's spare nibble is zeroed.
INLINE void store_codes(const Sink &sink, int64_t row, int64_t col, const uint64_t (&codes)[2], int count) {
  const View &v = sink.dst;
  if (v.bits == 4) {
    uint8_t &both = row_of<uint8_t>(v, row)[col / 2];
    both = codes[0] | (count == 2 ? codes[1] << 4 : sink.shares_byte ? both & 0xF0 : 0);
    return;
  }
#pragma unroll
  for (int i = 0; i < 2; i++) {
    if (i >= count) break;
    if (v.bits == 8) row_of<uint8_t>(v, row)[col + i] = codes[i];
    else if (v.bits == 16) row_of<uint16_t>(v, row)[col + i] = codes[i];
    else if (v.bits == 32) row_of<uint32_t>(v, row)[col + i] = codes[i];
    else row_of<uint64_t>(v, row)[col + i] = codes[i];
  }
}

// Rounds number(row, col) into every element of the sink.
template <class F> INLINE void fill(const Sink &sink, F number) {
  const int64_t across = (sink.cols + 1) / 2, step = (int64_t)gridDim.x * ELEMENT_THREADS, first = (int64_t)blockIdx.x * ELEMENT_THREADS + threadIdx.x;
  const int64_t step_down = step / across, step_across = step % across;
  uint32_t counts[4] = {};
  for (int64_t row = first / across, pair = first % across; row < sink.rows;) {
    const int count = min(sink.cols - 2 * pair, (int64_t)2);
    const Number x[2] = {number(row, 2 * pair), number(row, 2 * pair + count - 1)};
    uint64_t codes[2];
#pragma unroll
    for (int i = 0; i < 2; i++) {
      const Rounded r = round_number(sink.rounder, x[i], row * sink.cols + 2 * pair + min(i, count - 1));
      codes[i] = r.code;
#pragma unroll
      for (int flag = 0; flag < 4; flag++) counts[flag] += i < count && r.flags >> flag & 1;
    }
    store_codes(sink, row, 2 * pair, codes, count);
    row += step_down, pair += step_across;
    if (pair >= across) row++, pair -= across;
  }
  if (!sink.counts) return;
#pragma unroll
  for (int flag = 0; flag < 4; flag++) {
    const uint32_t total = __reduce_add_sync(ALL_LANES, counts[flag]);
    if (threadIdx.x % 32 == 0 && total) atomicAdd(sink.counts + flag, total);
  }
}

KERNEL __launch_bounds__(ELEMENT_THREADS) convert(const __grid_constant__ ConvertParams p) {
  fill(p.sink, [&](int64_t row, int64_t col) { return decode(p.src, load_code(p.src, row, col)); });
}

// As in package mx, the global scale joins the block's in float32, unless the result is float64.
KERNEL __launch_bounds__(ELEMENT_THREADS) dequantize(const __grid_constant__ DequantizeParams p) {
  fill(p.sink, [&](uint32_t row, uint32_t col) {
    const double x = element(p.src.codes, row, col);
    const float scale = element(p.src.scales, row / p.src.block_rows, col / p.src.block_cols);
    if (p.sink.dst.storage == F64) return from_result(p.divides ? x * scale / p.global : x * scale * p.global);
    return from_result(x * (p.divides ? scale / p.global : scale * p.global));
  });
}

INLINE double element(const Vector &v, int64_t i) { return element(v.values, i * v.down, i * v.across); }

// Rounds x to the sink's type, which is not float64, and widens it again.
INLINE float through(const Sink &sink, float x, int64_t index) {
  const uint32_t code = round_number(sink.rounder, from_result(x), index).code;
  const int storage = sink.dst.storage;
  return storage == F32 ? __uint_as_float(code) : storage == BF16 ? from_bf16(code) : storage == F16 ? from_f16(code) : sink.dst.table[code];
}

// Takes bare sums to D, for whatever a matrix kernel cannot write itself. The steps are in float64, but for CShuffle,
// where each is rounded to float32.
KERNEL __launch_bounds__(ELEMENT_THREADS) finish(const __grid_constant__ FinishParams p) {
  if (refused(p.gate)) return;
  auto step = [&](double x) { return p.cshuffle ? (double)(float)x : x; };
  fill(p.sink, [&](int64_t row, int64_t col) {
    double x = step(p.alpha * (p.sums.data ? element(p.sums, row, col) : 0));
    if (p.row_scale.values.data) x = step(x * element(p.row_scale, row));
    if (p.col_scale.values.data) x = step(x * element(p.col_scale, col));
    if (p.cshuffle && (p.c.data || p.bias.values.data) && p.sink.dst.storage != F64) x = through(p.sink, x, row * p.sink.cols + col);
    if (p.c.data) x = step(x + step(p.beta * step(element(p.c, row, col))));
    if (p.bias.values.data) x = step(x + step(element(p.bias, col)));
    return from_result(x);
  });
}
