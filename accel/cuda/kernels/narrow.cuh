// D = A * B' for 16-bit rows of A and weights B that are decoded on their way to the matrix units: packed ones, or
// E4M3 as it lies.
//
// The weights are wgmma's register operand, so the kernel computes D's transpose, and the rows of A are the
// instruction's flexible N. Two warpgroups each take 64 or 128 rows of the weights. In a third, one warp loads the
// weights and another the tiles of A.
#pragma once

#include "epilogue.cuh"
#include "lines.cuh"

// A tile has ROWS rows and COLS columns of D. A is BF16 or F16, and the weights become the same.
template <int PACKING, int ROWS, int COLS, int TYPE> struct NarrowKernel {
  static constexpr int WARPS = 8, FRAGMENTS = COLS / 128, SUMS = ROWS / 2;  // a fragment is 16 weights' rows of a warp
  using Row = cuda::std::conditional_t<PACKING == NATURAL && TYPE == F16, HalfLine, Line<PACKING>>;
  static constexpr int SLAB = Row::SLAB, SLABS = COLS / SLAB_ROWS;
  static constexpr int A_BYTES = ROWS * STEP * 2, RESTS_AT = A_BYTES + SLABS * SLAB;
  static constexpr bool RESTS = PACKING == PACKED_FP8 || PACKING == NATURAL;  // sums are multiplied by the rests of float32 scales
  static constexpr int STAGE = (RESTS_AT + (RESTS ? 4 * ROWS : 0) + 1023) / 1024 * 1024;
  static_assert(!RESTS || FRAGMENTS == 1);
  using Sums = float[FRAGMENTS][SUMS];

  // A thread's rows of the weights are neighbours, so that its outputs are too. This is the first of them in the tile.
  static INLINE int first_col() { return threadIdx.x / 4 * 2 * FRAGMENTS; }

  static INLINE void load_slabs(Ring ring, Schedule s) {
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

  // Loads natural weights. Each lane copies the words of scales of four rows; a word of E8M0 may be cut short by the end of K.
  static INLINE void load_codes(Ring ring, Schedule s, const TensorMap &b) {
    const LayerParams &p = s.p;
    const uint64_t policy = cache_policy(p.once);
    while (s.next()) {
      const TensorMap &map = s.map_of_b(b);
      const View scales = s.scales_of_b();
#pragma unroll 1
      for (int step = s.first; step < s.last; step++, ring.advance()) {
        const uint32_t at = ring.base + ring.stage * STAGE + A_BYTES;
        const int bytes = scales.storage == BYTE ? min(ceil_div(p.a.cols - step * STEP, 32), 4) : 4;
        barrier_wait(ring.empty(), ring.parity ^ 1);
        if (elected()) {
          barrier_expect(ring.full(), COLS * STEP);
          tile_load(at, map, step * STEP, s.col, ring.full(), policy);
        }
#pragma unroll
        for (int i = 0; i < COLS; i += 32) {
          const int row = i + threadIdx.x % 32;
          copy_word(at + COLS * STEP + 4 * row, Scales(p, scales, 1, step).of(min(s.col + row, p.n - 1)), bytes);
        }
        barrier_await_words(ring.full());
      }
    }
    await_words();
  }

  static INLINE void load_rows(Ring ring, Schedule s, const TensorMap &a, const TensorMap &tail) {
    await_previous_kernel();
    while (s.next()) {
      const int rows = (s.p.m - s.row) << s.p.halves <= s.p.tail_rows ? s.p.tail_rows : ROWS;
      const TensorMap &map = rows == s.p.tail_rows ? tail : a;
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
        barrier_expect(ring.full(), rows * STEP * 2);
#pragma unroll
        for (int i = 0; i < 2; i++) tile_load(ring.base + ring.stage * STAGE + i * A_BYTES / 2, map, step * STEP + i * STEP / 2, s.row << s.p.halves, ring.full());
      }
    }
    if (RESTS) await_words();
  }

  // Adds a piece's products to the sums. While wgmma reads the weights of 32 elements along K, the next 32 are decoded.
  // BY_STEP is for rests that change along K: each step's sums are then scaled before they join the totals.
  // It returns whether the warp has met natural weights under too extreme a scale.
  template <bool BOOST, bool BY_STEP> static INLINE bool sum(Sums &totals, Ring &ring, const Schedule &s, uint32_t boost) {
    constexpr int HEIGHT = PACKING == NATURAL ? COLS : SLAB_ROWS;  // of the rows of weights that lie together in a stage
    const int r = first_col() % HEIGHT, lane = threadIdx.x % 32;
    const uint32_t slab = ring.base + A_BYTES + (PACKING == NATURAL ? 0 : first_col() / SLAB_ROWS * SLAB);
    uint32_t held = 0, stage = 0;  // the barrier and the address of a stage that wgmma may still be reading
    uint32_t weights[2][FRAGMENTS][8];
    float of_cols[2] = {};
    Row lines[2 * FRAGMENTS];
    Sums partial;
    Sums &sums = BY_STEP ? partial : totals;
    auto decode = [&](int part) {
      const uint32_t at = slab + ring.stage * STAGE;
      if (part == 0) barrier_wait(ring.full(), ring.parity);
#pragma unroll
      for (int j = 0; j < 2 * FRAGMENTS; j++) lines[j].template load<BOOST>(s.p, at, r, j, part);
#pragma unroll
      for (int j = 0; j < 2 * FRAGMENTS; j++) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
          uint32_t &pair = weights[part % 2][j / 2][2 * i + j % 2];
          if constexpr (TYPE == F16) pair = half_pair(lines[j], part, i, boost);
          else pair = weight_pair<PACKING, BOOST>(lines[j], part, i, boost);
        }
      }
#pragma unroll
      for (int f = 0; f < FRAGMENTS; f++) pin(weights[part % 2][f]);
    };
    auto apply_rests = [&] {
      float rests[ROWS / 4];
#pragma unroll
      for (int i = 0; i < ROWS / 4; i += 2)
        asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(rests[i]), "=f"(rests[i + 1]) : "r"(stage + RESTS_AT + 16 * i + lane % 4 * 8) : "memory");
      // In a tile of scales a thread's two rows have the same rest, which can join A's while wgmma is still at work.
      const bool same = BY_STEP && __all_sync(ALL_LANES, of_cols[0] == of_cols[1]);
#pragma unroll
      for (float &x : rests) x *= same ? of_cols[0] : 1;
      pin(rests);
      finish(sums, held);
      if (!same) {
#pragma unroll
        for (int j = 0; j < SUMS; j++) sums[0][j] *= of_cols[j / 2 % 2];
      }
#pragma unroll
      for (int j = 0; j < SUMS; j++) totals[0][j] = fmaf(sums[0][j], rests[j / 4 * 2 + j % 2], BY_STEP ? totals[0][j] : 0);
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
          if (BY_STEP && chunk == 0) wgmma_registers<TYPE, false>(sums[f], weights[0][f], b);
          else wgmma_registers<TYPE, true>(sums[f], weights[part % 2][f] + chunk % 2 * 4, b);
        }
        wgmma_commit();
        wgmma_wait<1>();
        if (!BY_STEP && part == 0 && held) barrier_arrive(held);
      }
      held = ring.empty(), stage = ring.base + ring.stage * STAGE;
      ring.advance();
      if constexpr (RESTS) of_cols[0] = __uint_as_float(lines[0].scales[1]), of_cols[1] = __uint_as_float(lines[1].scales[1]);
      if constexpr (BY_STEP) {
        if (step + 1 < s.last) decode(0);  // beside the last products of this step
        apply_rests();
      }
    }
    if constexpr (!RESTS) finish(sums, held);
    else if constexpr (!BY_STEP) apply_rests();
    if constexpr (PACKING == NATURAL && TYPE == BF16) {
      const bool nans[2] = {lines[0].has_nan(), lines[1].has_nan()};
#pragma unroll
      for (int j = 0; j < SUMS; j++) totals[0][j] = nans[j / 2 % 2] ? NAN : totals[0][j];
    }
    if constexpr (PACKING == NATURAL) return __any_sync(ALL_LANES, lines[0].extreme | lines[1].extreme);
    else return false;
  }

  static INLINE void finish(Sums &sums, uint32_t held) {
    wgmma_wait<0>();
#pragma unroll
    for (auto &fragment : sums) pin(fragment);
    barrier_arrive(held);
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
      const uint32_t power = scale_bf16x2(127 + boost);
      // With rests that do not change, one loop serves every boost.
      bool suspect = RESTS && p.steady[0] && p.steady[1]          ? sum<true, false>(sums, ring, s, power)
                     : PACKING != NATURAL && TYPE == BF16 && boost ? sum<true, RESTS>(sums, ring, s, power)
                                                                   : sum<false, RESTS>(sums, ring, s, power);
      float(&flat)[FRAGMENTS * SUMS] = (float(&)[FRAGMENTS * SUMS])sums;
      if (!join_partials(flat, suspect, s, warp, WARPS)) continue;
      if (uniform(gated)) {
        const int left = ((s.end - s.row) << p.halves) - threadIdx.x % 4 * 2;  // rows of A from this thread's first on
#pragma unroll
        for (int i = 0; i < FRAGMENTS * SUMS; i++) suspect |= isnan(flat[i]) && i % SUMS / 4 * 8 + i % 2 < left;
      }
      if (__any_sync(ALL_LANES, suspect)) resum(s, s.row, s.tile_rows, s.col + warp * COLS / WARPS, COLS / WARPS);
      else store(sums, s, alpha);
    }
  }

  static INLINE void run(const TensorMap &a, const TensorMap &tail, const TensorMap &b, const LayerParams &p) {
    constexpr bool MANY = FRAGMENTS * SUMS * (RESTS ? 2 : 1) > 64;
    const int warp = uniform(threadIdx.x / 32), rows = ROWS >> p.halves;
    if (threadIdx.x == WARPS * 32 + 32) prefetch(a), prefetch(tail);
    const Ring ring = make_ring(p, STAGE, 0);
    set_up(p, ring, 2 + 32 * (RESTS + (PACKING == NATURAL)), 32 * WARPS, rows);  // each lane that copies or reads arrives
    if (warp >= WARPS) {
      become_producer<MANY>();
      if (warp == WARPS && PACKING == NATURAL) load_codes(ring, Schedule(p, ring, rows, COLS), b);
      if (warp == WARPS && PACKING != NATURAL) load_slabs(ring, Schedule(p, ring, rows, COLS));
      if (warp == WARPS + 1) load_rows(ring, Schedule(p, ring, rows, COLS), a, tail);
    } else {
      become_consumer<MANY>();
      consume(ring, Schedule(p, ring, rows, COLS), warp);
    }
  }
};

// Only natural weights have a tensor map.
#define NARROW_KERNEL_OF(type, name, packing, rows, cols)                                                   \
  KERNEL __launch_bounds__(LAYER_THREADS, 1)                                                                \
      name##_##rows##x##cols(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap tail,   \
                             const __grid_constant__ TensorMap b, const __grid_constant__ LayerParams p) {  \
    NarrowKernel<packing, rows, cols, type>::run(a, tail, b, p);                                            \
  }
#define NARROW_KERNEL(name, packing, rows, cols) NARROW_KERNEL_OF(BF16, narrow_##name, packing, rows, cols)
#define HALF_KERNEL(name, packing, rows, cols) NARROW_KERNEL_OF(F16, half_##name, packing, rows, cols)
