// What the narrow and the direct kernels do with their sums.
#pragma once

#include "packed.cuh"
#include "schedule.cuh"

// Two neighbours, of which the first is in an even column. It is written with no branch so that many loads overlap.
INLINE float2 load_pair(const View &v, int row, int col) {
  float2 r;
  asm("{ .reg .pred f, h, b; .reg .b32 w; .reg .b16 x, y; setp.eq.s32 f, %3, %4; setp.eq.s32 h, %3, %5; setp.eq.s32 b, %3, %6;"
      " mov.b32 w, 0; mov.b32 %0, 0; mov.b32 %1, 0; @f ld.global.v2.f32 {%0, %1}, [%2]; @!f ld.global.b32 w, [%2]; mov.b32 {x, y}, w;"
      " @h cvt.f32.f16 %0, x; @h cvt.f32.f16 %1, y; @b shl.b32 %0, w, 16; @b and.b32 %1, w, 0xFFFF0000; }"
      : "=&f"(r.x), "=&f"(r.y) : "l"(row_of<uint8_t>(v, row) + col * (v.bits >> 3)), "r"(v.storage), "n"((int)F32), "n"((int)F16), "n"((int)BF16));
  return r;
}

// to_pair with no branch.
INLINE uint32_t narrow_pair(int storage, float lo, float hi) {
  uint32_t r;
  asm("{ .reg .pred h; setp.eq.s32 h, %3, %4; cvt.rn.bf16x2.f32 %0, %2, %1; @h cvt.rn.f16x2.f32 %0, %2, %1; }"
      : "=&r"(r) : "f"(lo), "f"(hi), "r"(storage), "n"((int)F16));
  return r;
}

// Takes a thread's sums to the values of D. It has ROWS rows of PAIRS pairs; at(r, c) is the sum in its row r and
// column c, row(r) is that row in D, and col(j) the first column of pair j.
template <int ROWS, int PAIRS, class At, class Row, class Col>
INLINE void apply_epilogue(const Schedule &s, float alpha, At at, Row row, Col col) {
  const Epilogue &e = s.p.out;
  auto each = [&](auto f) {
#pragma unroll
    for (int i = 0; i < ROWS * PAIRS; i++) f(i / PAIRS, i % PAIRS, at(i / PAIRS, i % PAIRS * 2), at(i / PAIRS, i % PAIRS * 2 + 1));
  };
  if (alpha != 1) each([&](int, int, float &x, float &y) { x *= alpha, y *= alpha; });
  if (e.plain) return;
  // Outputs past the edges read their nearest neighbours' terms, and are never stored.
  auto inner_row = [&](int r) { return min(row(r), s.end - 1); };
  auto inner_col = [&](int j) { return min(col(j), s.p.n - 1 & ~1); };
#pragma unroll 1
  for (int i = 0; i < 2 && e.row_scales[i].data; i++) {
    each([&](int r, int, float &x, float &y) {
      const float by = __ldg(row_of<float>(e.row_scales[i], inner_row(r)));
      x *= by, y *= by;
    });
  }
  if (e.col_scale.data) {
    each([&](int, int j, float &x, float &y) {
      const float2 by = load_pair(e.col_scale, s.group, inner_col(j));
      x *= by.x, y *= by.y;
    });
  }
  if (e.c.data) {
    each([&](int r, int j, float &x, float &y) {
      const float2 c = load_pair(e.c, inner_row(r), inner_col(j));
      x = fmaf(e.beta, c.x, x), y = fmaf(e.beta, c.y, y);
    });
  }
  if (e.bias.data) {
    each([&](int, int j, float &x, float &y) {
      const float2 bias = load_pair(e.bias, s.group, inner_col(j));
      x += bias.x, y += bias.y;
    });
  }
}

INLINE float wide_element(const View &v, int row, int col) {
  const float2 both = load_pair(v, row, col & ~1);
  return col % 2 ? both.y : both.x;
}

// A warp sums a rectangle of D again, in float64 and from the operands as they were given. It is very slow, and serves
// the outputs that meet a scale too extreme for the matrix units. So the host need not wait to see if there is one.
INLINE void resum(const Schedule &s, int row0, int rows, int col0, int cols) {
  const LayerParams &p = s.p;
  const Epilogue &e = p.out;
  const Weights *b = p.table ? &p.table[s.group] : &p.weights;
#pragma unroll 1
  for (int i = threadIdx.x % 32; i < rows * cols; i += 32) {
    const int row = row0 + i / cols, col = col0 + i % cols;
    if (row >= s.end || col >= p.n) continue;
    double x = 0, previous = 0;
#pragma unroll 1
    for (int j = 0; j < 2 * p.a.cols; j++) {  // the two operands take turns, so that value is compiled once
      const int line = j % 2 ? col : row, across = j % 2 && b->transposed;
      const double v = value(j % 2 ? b->source : p.a, across ? j / 2 : line, across ? line : j / 2);
      if (j % 2) x = fma(previous, v, x);
      previous = v;
    }
    x *= b->alpha;
    for (const View &scale : e.row_scales) x *= scale.data ? *row_of<float>(scale, row) : 1;
    if (e.col_scale.data) x *= wide_element(e.col_scale, s.group, col);
    if (e.c.data) x += (double)e.beta * wide_element(e.c, row, col);
    if (e.bias.data) x += wide_element(e.bias, s.group, col);
    if (e.d.storage == F32) row_of<float>(e.d, row)[col] = x;
    else row_of<uint16_t>(e.d, row)[col] = narrow_pair(e.d.storage, x, 0);
  }
}
