// D = A * B' for BF16 rows of A and packed weights B, which are decoded on their way to the matrix units.
//
// The weights are wgmma's register operand, so the kernel computes D's transpose, and the rows of A are the
// instruction's flexible N. Two warpgroups each take 64 or 128 rows of the weights. In a third, one warp loads the
// slabs of weights and another the tiles of A.
#pragma once

#include <cuda/std/type_traits>
#include <cuda_bf16.h>

#include "epilogue.cuh"

// A tile has ROWS rows and COLS columns of D.
template <int PACKING, int ROWS, int COLS> struct NarrowKernel {
  static constexpr int WARPS = 8, FRAGMENTS = COLS / 128, SUMS = ROWS / 2;  // a fragment is 16 weights' rows of a warp
  static constexpr int PLANES = SLAB_PLANES(PACKING), SLAB = SLAB_BYTES(PACKING), SLABS = COLS / SLAB_ROWS;
  static constexpr int A_BYTES = ROWS * STEP * 2, RESTS_AT = A_BYTES + SLABS * SLAB;
  static constexpr bool RESTS = PACKING == PACKED_FP8;  // sums are multiplied by the rests of float32 scales
  static constexpr int STAGE = (RESTS_AT + (RESTS ? 4 * ROWS : 0) + 1023) / 1024 * 1024;
  using Codes = cuda::std::conditional_t<PLANES == 1, E2M1Codes, E4M3Codes>;
  using Sums = float[FRAGMENTS][SUMS];

  // A thread's rows of the weights are neighbours, so that its outputs are too. This is the first of them in the tile.
  static INLINE int first_col() { return threadIdx.x / 4 * 2 * FRAGMENTS; }

  static INLINE void load_weights(Ring ring, Schedule s) {
    const LayerParams &p = s.p;
    const uint64_t policy = cache_policy(p.once);
    if (p.repacked) await_previous_kernel();
    while (s.next()) {
      const int slabs = min(SLABS, ceil_div(p.n - s.col, SLAB_ROWS));
      const uint8_t *from = (p.table ? p.table[s.group].slabs : p.weights.slabs) + ((int64_t)(s.col / SLAB_ROWS) * p.steps + s.first) * SLAB;
#pragma unroll 1
      for (int step = s.first; step < s.last; step++, from += SLAB, ring.advance()) {
        barrier_wait(ring.empty(), ring.parity ^ 1);
        if (!elected()) continue;
        barrier_expect(ring.full(), slabs * SLAB);
#pragma unroll 1
        for (int i = 0; i < slabs; i++)
          bulk_load(ring.base + ring.stage * STAGE + A_BYTES + i * SLAB, from + (int64_t)i * p.steps * SLAB, SLAB, ring.full(), policy);
      }
    }
  }

  static INLINE void load_rows(Ring ring, Schedule s, const TensorMap &a) {
    await_previous_kernel();
    while (s.next()) {
#pragma unroll 1
      for (int step = s.first; step < s.last; step++, ring.advance()) {
        barrier_wait(ring.empty(), ring.parity ^ 1);
        if constexpr (RESTS) {
          const View &rests = s.p.rests;
#pragma unroll
          for (int i = threadIdx.x % 32; i < ROWS; i += 32)
            copy_word(ring.base + ring.stage * STAGE + RESTS_AT + 4 * i, rests.data ? row_of<float>(rests, step) + min(s.row + i, s.end - 1) : s.p.one);
          barrier_await_words(ring.full());
        }
        if (!elected()) continue;
        barrier_expect(ring.full(), A_BYTES);
#pragma unroll
        for (int i = 0; i < 2; i++) tile_load(ring.base + ring.stage * STAGE + i * A_BYTES / 2, a, step * STEP + i * STEP / 2, s.row << s.p.halves, ring.full());
      }
    }
    if (RESTS) await_words();
  }

  // A thread's share of one row of a slab.
  struct Line {
    uint4 codes;
    uint32_t scales[SLAB_WORDS(PACKING)];

    // Pair i of the given 32 elements of the step.
    template <bool BOOST> INLINE uint32_t decode(int part, int i, uint32_t boost) const {
      const int word = (part * PLANES + i / Codes::PAIRS) % 4, block = PACKING == PACKED_NVFP4 ? 2 * part + i / 2 : part;
      const uint32_t raw = Codes::pair(word == 0 ? codes.x : word == 1 ? codes.y : word == 2 ? codes.z : codes.w, i % Codes::PAIRS);
      const uint32_t both = scale_pair(PACKING, scales[block / 4], block % 2);
      __nv_bfloat162 x = (const __nv_bfloat162 &)raw;
      if (BOOST) x = __hmul2(x, (const __nv_bfloat162 &)boost);
      x = __hmul2(x, block & 2 ? __high2bfloat162((const __nv_bfloat162 &)both) : __low2bfloat162((const __nv_bfloat162 &)both));
      return (uint32_t &)x;
    }
  };

  // Adds a piece's products to the sums. While wgmma reads the weights of 32 elements along K, the next 32 are decoded.
  // BY_STEP is for rests that change along K: each step's sums are then scaled before they join the totals.
  template <bool BOOST, bool BY_STEP> static INLINE void sum(Sums &totals, Ring &ring, const Schedule &s, uint32_t boost) {
    const int r = first_col() % SLAB_ROWS, lane = threadIdx.x % 32;
    const uint32_t slab = ring.base + A_BYTES + first_col() / SLAB_ROWS * SLAB;
    uint32_t held = 0, stage = 0;  // the barrier and the address of a stage that wgmma may still be reading
    uint32_t weights[2][FRAGMENTS][8];
    float of_cols[2 * FRAGMENTS];
    Line lines[2 * FRAGMENTS];
    Sums partial;
    Sums &sums = BY_STEP ? partial : totals;
    auto decode = [&](int part) {
      const uint32_t at = slab + ring.stage * STAGE;
      if (part == 0) barrier_wait(ring.full(), ring.parity);
#pragma unroll
      for (int j = 0; j < 2 * FRAGMENTS; j++) {
        if (part * PLANES % 4 == 0) lines[j].codes = shared_vector(at + part * PLANES / 4 * PLANE_BYTES + plane_offset(r + j) + lane % 4 * 16);
#pragma unroll
        for (int i = 0; i < SLAB_WORDS(PACKING); i++)
          if (part == 0) lines[j].scales[i] = shared_word(at + PLANES * PLANE_BYTES + ((r + j) * SLAB_WORDS(PACKING) + i) * 4);
      }
#pragma unroll
      for (int j = 0; j < 2 * FRAGMENTS; j++) {
#pragma unroll
        for (int i = 0; i < 4; i++) weights[part % 2][j / 2][2 * i + j % 2] = lines[j].template decode<BOOST>(part, i, boost);
      }
#pragma unroll
      for (int f = 0; f < FRAGMENTS; f++) pin(weights[part % 2][f]);
    };
    auto apply_rests = [&] {
      float rests[ROWS / 4];
#pragma unroll
      for (int i = 0; i < ROWS / 4; i += 2)
        asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(rests[i]), "=f"(rests[i + 1]) : "r"(stage + RESTS_AT + 16 * i + lane % 4 * 8) : "memory");
      finish(sums, held);
#pragma unroll
      for (int i = 0; i < FRAGMENTS * SUMS; i++) {
        const int f = i / SUMS, j = i % SUMS;
        totals[f][j] = fmaf(sums[f][j] * of_cols[2 * f + j / 2 % 2], rests[j / 4 * 2 + j % 2], BY_STEP ? totals[f][j] : 0);
      }
    };
    if (BY_STEP) decode(0);
#pragma unroll 1
    for (int step = s.first; step < s.last; step++) {
      const uint32_t a = uniform(tile_address(ring.base + ring.stage * STAGE));
#pragma unroll
      for (int part = 0; part < 4; part++) {
        if (!BY_STEP || part > 0) decode(part);
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < 2 * FRAGMENTS; i++) {
          const int f = i % FRAGMENTS, chunk = 2 * part + i / FRAGMENTS;  // of 16 elements
          const uint64_t b = descriptor_at(a + chunk / 4 * (A_BYTES / 2 / 16) + chunk % 4 * 2);
          if (BY_STEP && chunk == 0) wgmma_registers<false>(sums[f], weights[0][f], b);
          else wgmma_registers<true>(sums[f], weights[part % 2][f] + chunk % 2 * 4, b);
        }
        wgmma_commit();
        wgmma_wait<1>();
        if (!BY_STEP && part == 0 && held && lane == 0) barrier_arrive(held);
      }
      held = ring.empty(), stage = ring.base + ring.stage * STAGE;
      ring.advance();
#pragma unroll
      for (int j = 0; j < 2 * FRAGMENTS && RESTS; j++) of_cols[j] = __uint_as_float(lines[j].scales[SLAB_WORDS(PACKING) - 1]);
      if constexpr (BY_STEP) {
        if (step + 1 < s.last) decode(0);  // beside the last products of this step
        apply_rests();
      }
    }
    if constexpr (!RESTS) finish(sums, held);
    else if constexpr (!BY_STEP) apply_rests();
  }

  static INLINE void finish(Sums &sums, uint32_t held) {
    wgmma_wait<0>();
#pragma unroll
    for (auto &fragment : sums) pin(fragment);
    if (threadIdx.x % 32 == 0) barrier_arrive(held);
  }

  static INLINE void store(Sums &sums, const Schedule &s, float alpha) {
    const LayerParams &p = s.p;
    const int col = s.col + first_col(), row0 = s.row + (threadIdx.x % 4 * 2 >> p.halves);
    auto at = [&](int r, int c) -> float & { return sums[c / 2][r / 2 * 4 + c % 2 * 2 + r % 2]; };
    auto row = [&](int r) { return row0 + r / 2 * (8 >> p.halves) + r % 2 * (p.halves ? p.m : 1); };
    if (p.halves) {
#pragma unroll
      for (int i = 0; i < FRAGMENTS * SUMS; i += 2) sums[i / SUMS][i % SUMS] += sums[i / SUMS][i % SUMS + 1];
    }
    apply_epilogue<ROWS / 4, FRAGMENTS>(s, alpha, at, row, [&](int j) { return col + 2 * j; });
    const View &d = p.out.d;
    const int end = col < p.n ? s.end : 0;
    if (d.storage == F32) {
#pragma unroll
      for (int r = 0; r < ROWS / 4; r++) {
        float *to = row_of<float>(d, row(r)) + col;
        if (row(r) >= end) continue;
        if constexpr (FRAGMENTS == 1) *(float2 *)to = {at(r, 0), at(r, 1)};
        else *(float4 *)to = {at(r, 0), at(r, 1), at(r, 2), at(r, 3)};
      }
      return;
    }
#pragma unroll
    for (int r = 0; r < ROWS / 4; r++) {
      uint16_t *to = row_of<uint16_t>(d, row(r)) + col;
      if (row(r) >= end) continue;
      if constexpr (FRAGMENTS == 1) *(uint32_t *)to = narrow_pair(d.storage, at(r, 0), at(r, 1));
      else *(uint2 *)to = {narrow_pair(d.storage, at(r, 0), at(r, 1)), narrow_pair(d.storage, at(r, 2), at(r, 3))};
    }
  }

  static INLINE void consume(Ring ring, Schedule s, int warp) {
    const LayerParams &p = s.p;
    await_previous_kernel();
    const bool gated = p.gate.card && refused(p.gate);  // some block of an operand was replaced by NaN
    while (s.next()) {
      const int boost = uniform(p.table ? p.table[s.group].boost : p.weights.boost);
      const int fold = p.table ? p.table[s.group].fold : p.weights.fold;
      const float alpha = (p.table ? p.table[s.group].alpha : p.weights.alpha) * __uint_as_float((127 + fold) << 23);
      Sums sums = {};
      // With rests that do not change, one loop serves every boost.
      if (RESTS && p.steady[0] && p.steady[1]) sum<true, false>(sums, ring, s, scale_bf16x2(127 + boost));
      else if (boost) sum<true, RESTS>(sums, ring, s, scale_bf16x2(127 + boost));
      else sum<false, RESTS>(sums, ring, s, 0);
      float(&flat)[FRAGMENTS * SUMS] = (float(&)[FRAGMENTS * SUMS])sums;
      bool suspect = false;
      if (!join_partials(flat, suspect, s, warp, WARPS)) continue;
      if (uniform(gated)) {
#pragma unroll
        for (float x : flat) suspect |= isnan(x);
      }
      if (__any_sync(ALL_LANES, suspect)) resum(s, s.row, s.tile_rows, s.col + warp * COLS / WARPS, COLS / WARPS);
      else store(sums, s, alpha);
    }
  }

  static INLINE void run(const TensorMap &a, const LayerParams &p) {
    constexpr bool MANY = FRAGMENTS * SUMS * (RESTS ? 2 : 1) > 64;
    const int warp = uniform(threadIdx.x / 32), rows = ROWS >> p.halves;
    if (threadIdx.x == WARPS * 32 + 32) prefetch(a);
    const Ring ring = make_ring(p, STAGE, 0);
    set_up(p, ring, RESTS ? 34 : 2, WARPS, rows);
    if (warp >= WARPS) {
      become_producer<MANY>();
      if (warp == WARPS) load_weights(ring, Schedule(p, ring, rows, COLS));
      if (warp == WARPS + 1) load_rows(ring, Schedule(p, ring, rows, COLS), a);
    } else {
      become_consumer<MANY>();
      consume(ring, Schedule(p, ring, rows, COLS), warp);
    }
  }
};

#define NARROW_KERNEL(name, packing, rows, cols)                                                                              \
  KERNEL __launch_bounds__(LAYER_THREADS, 1)                                                                                  \
      narrow_##name##_##rows##x##cols(const __grid_constant__ TensorMap a, const __grid_constant__ LayerParams p) {           \
    NarrowKernel<packing, rows, cols>::run(a, p);                                                                                  \
  }
