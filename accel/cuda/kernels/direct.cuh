// D = A * B' for operands that the matrix units read as they lie: E4M3 with float32 scales or none, BF16 or F16.
//
// One or two warpgroups each take 64 rows of a tile. After each step of 128 bytes along K, their sums are multiplied by
// the step's factors, each a scale of A times one of B, and added to float32 totals. In the last warpgroup, one warp
// loads tiles and three make the factors. Two blocks may form a cluster, one above the other; each then loads half of
// B's tile for both.
#pragma once

#include "epilogue.cuh"

template <int STORAGE, int ROWS, int COLS> struct DirectKernel {
  static constexpr bool SCALED = STORAGE == BYTE;
  static constexpr int WARPS = ROWS / 16, SUMS = COLS / 2;
  static constexpr int PARTS = COLS > 128 ? 2 : 1, PART = COLS / PARTS;  // a part of a tile leaves registers for the totals
  static constexpr bool OVERLAPS = PARTS == 1;                           // there are registers for a second part
  static constexpr int BLOCKS = 128 % COLS ? 2 : 1;                      // of B's scales, that a tile can touch
  static constexpr int RUN = 128 % PART ? 32 : PART;                     // columns that never straddle two of them
  static constexpr int A_BYTES = ROWS * STEP_BYTES, STAGE = A_BYTES + COLS * STEP_BYTES;

  // After the stages come the warps' patches of output, and then FACTOR_WARPS sheets of factors, each filled by a warp of
  // its own. A sheet has a line for each of FACTOR_STEPS steps. The padding of its first line holds its two barriers, and
  // a word that says whether a factor is too extreme for float32.
  static constexpr int LINE = (BLOCKS * ROWS + LINE_PADDING) * 4, SHEET = FACTOR_STEPS * LINE;
  static INLINE uint32_t patch(const LayerParams &p, const Ring &ring, int warp) { return ring.base + ring.stages * STAGE + warp * p.patches * PATCH_BYTES; }

  struct Sheets {
    uint32_t base, index = 0, parity = 0;

    INLINE uint32_t at() const { return base + index * SHEET; }
    INLINE uint32_t full() const { return at() + BLOCKS * ROWS * 4; }
    INLINE uint32_t empty() const { return full() + 8; }
    INLINE uint32_t extreme() const { return full() + 16; }

    INLINE void advance() {
      if (++index == FACTOR_WARPS) index = 0, parity ^= 1;
    }
  };

  static INLINE int rank(const LayerParams &p) { return blockIdx.x & (p.cluster - 1); }

  // A scale that does not change along K multiplies the totals: B's in any case, and A's if B's does. Otherwise B's
  // blocks have at least 128 rows.
  static INLINE bool by_column(const LayerParams &p) { return SCALED && p.steady[1]; }
  static INLINE bool by_step(const LayerParams &p) { return SCALED && !(p.steady[0] && p.steady[1]); }

  // The range in which a factor keeps every sum a normal float32. Zero and NaN do no harm.
  static INLINE bool extreme_factor(float x, float y) { return (fabsf(x * y) > 0x1p80f) | ((fabsf(x * y) < 0x1p-100f) & (x != 0) & (y != 0)); }

  static INLINE void load_tiles(Ring ring, Schedule s, const TensorMap &a, const TensorMap &tail, const TensorMap &b) {
    const LayerParams &p = s.p;
    const uint64_t policy = cache_policy(p.once);
    constexpr int DEPTH = SCALED ? STEP_BYTES : STEP_BYTES / 2;
    while (s.next()) {
      const int row = s.row + rank(p) * ROWS, rows = row >= p.m ? 0 : p.m - row <= p.tail_rows ? p.tail_rows : ROWS;
      const TensorMap &weights = s.map_of_b(b), &of_rows = rows == p.tail_rows ? tail : a;
#pragma unroll 1
      for (int step = s.first; step < s.last; step++, ring.advance()) {
        const uint32_t at = ring.base + ring.stage * STAGE, half = rank(p) * (COLS / 2);
        barrier_wait(ring.empty(), ring.parity ^ 1);
        if (!elected()) continue;
        barrier_expect(ring.full(), (rows + COLS) * STEP_BYTES);
        if (p.cluster > 1) tile_load_both(at + A_BYTES + half * STEP_BYTES, weights, step * DEPTH, s.col + half, ring.full(), policy);
        else tile_load(at + A_BYTES, weights, step * DEPTH, s.col, ring.full(), policy);
        if (rows > 0) tile_load(at, of_rows, step * DEPTH, row, ring.full());
      }
    }
  }

  // Fills every FACTOR_WARPS-th sheet. A lane takes one step of rows that are eight apart.
  static INLINE void make_factors(Sheets sheets, Schedule s, int own) {
    const LayerParams &p = s.p;
    const int lane = threadIdx.x % 32;
    while (s.next()) {
      const View b = by_column(p) ? View{} : s.scales_of_b();
#pragma unroll 1
      for (int first = s.first; first < s.last; first += FACTOR_STEPS, sheets.advance()) {
        if (sheets.index != own) continue;
        const int step = min(first + lane % FACTOR_STEPS, s.last - 1);
        const Scales of_a(p, p.a.scales, 0, step), of_b(p, b, 1, step);
        float x[ROWS / 8], y[BLOCKS], high = 0;
        uint32_t low = ~0u;  // twice the bits of the least magnitude but zero, less one
#pragma unroll
        for (int j = 0; j < BLOCKS; j++) y[j] = __ldg(of_b.of(min(s.col + 128 * j, p.n - 1)));
#pragma unroll
        for (int i = 0; i < ROWS / 8; i++) x[i] = __ldg(of_a.of(min(s.row + rank(p) * ROWS + lane / 4 + 8 * i, s.end - 1)));
#pragma unroll
        for (float v : x) high = fmaxf(high, fabsf(v)), low = min(low, 2 * __float_as_uint(v) - 1);
        bool extreme = false;
#pragma unroll
        for (float v : y) extreme |= extreme_factor(high, v) | extreme_factor(__uint_as_float((low + 1) / 2), v);
        barrier_wait(sheets.empty(), sheets.parity ^ 1);
#pragma unroll
        for (int i = 0; i < ROWS / 8 * BLOCKS; i += 2) {
          const int r = i % (ROWS / 8), j = i / (ROWS / 8);
          asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(sheets.at() + lane % FACTOR_STEPS * LINE + 32 * i + lane / 4 * 8),
                       "f"(x[r] * y[j]), "f"(x[r + 1] * y[j]) : "memory");
        }
        const uint32_t any = __any_sync(ALL_LANES, extreme);
        if (lane == 0) asm volatile("st.shared.b32 [%0], %1;" ::"r"(sheets.extreme()), "r"(any) : "memory");
        barrier_arrive(sheets.full());
      }
    }
  }

  // Adds STEPS steps to the totals. Where it can, it starts a part's products before it adds the previous part's.
  // The factors of this thread's rows start at the given address, and B's second block at column `split` of the tile.
  // Base and stage repeat what the ring says, in a form that the compiler keeps in uniform registers.
  template <int STEPS, bool FACTORS>
  static INLINE void sum_steps(float (&totals)[SUMS], Ring &ring, uint32_t base, uint32_t &stage, const LayerParams &p, uint32_t line, int split, int warp) {
    constexpr int RUNS = PART / RUN;
    float sums[1 + OVERLAPS][PART / 2], factors[1 + OVERLAPS][2 * RUNS];
    uint32_t empty[STEPS] = {}, a = 0, b = 0;
    auto add = [&](int turn) {
      const int own = OVERLAPS ? turn % 2 : 0, part = turn % PARTS;
      pin(sums[own]);
      if (part == PARTS - 1 && threadIdx.x % 32 < p.cluster) barrier_arrive(empty[turn / PARTS], threadIdx.x % 32);
#pragma unroll
      for (int i = 0; i < PART / 2; i++) {
        float &total = totals[part * PART / 2 + i];
        total = FACTORS ? fmaf(sums[own][i], factors[own][i * 2 / RUN * 2 + i / 2 % 2], total) : total + sums[own][i];
      }
      pin(totals);
    };
    const uint32_t of_warp = warp / 4 * (64 * STEP_BYTES / 16);
#pragma unroll
    for (int turn = 0; turn < STEPS * PARTS; turn++) {
      const int own = OVERLAPS ? turn % 2 : 0, part = turn % PARTS;
      if (part == 0) {
        a = base + stage * (STAGE / 16) + of_warp, b = base + stage * (STAGE / 16) + A_BYTES / 16, empty[turn / PARTS] = ring.empty();
        barrier_wait(ring.full(), ring.parity);
        ring.advance(), stage = stage + 1 == ring.stages ? 0 : stage + 1;
      }
      const uint32_t from = b + part * (PART * STEP_BYTES / 16);
      pin(sums[own]);
      wgmma_fence();
      wgmma_shared<STORAGE, false>(sums[own], descriptor_at(a), descriptor_at(from));
#pragma unroll
      for (int i = 2; i < 8; i += 2) wgmma_shared<STORAGE, true>(sums[own], descriptor_at(a + i), descriptor_at(from + i));
      wgmma_commit();
#pragma unroll
      for (int run = 0; run < RUNS && FACTORS; run++) {
        const int col = part * PART + run * RUN;
        const bool second = BLOCKS > 1 && (COLS == 256 ? col > 0 : col >= split);
        asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(factors[own][2 * run]), "=f"(factors[own][2 * run + 1])
                     : "r"(line + turn / PARTS * LINE + (second ? 4 * ROWS : 0)) : "memory");
      }
      if (OVERLAPS && turn == 0) continue;
      wgmma_wait<OVERLAPS>();
      add(turn - OVERLAPS);
    }
    if (!OVERLAPS) return;
    wgmma_wait<0>();
    add(STEPS * PARTS - 1);
  }

  // Adds a piece's products to the totals, and returns whether a factor was too extreme.
  template <bool FACTORS> static INLINE bool sum(float (&totals)[SUMS], Ring &ring, Sheets &sheets, const Schedule &s, int warp) {
    const int lane = threadIdx.x % 32, split = 128 - s.col % 128;
    uint32_t extreme = 0;
#pragma unroll 1
    for (int first = s.first; first < s.last; first += FACTOR_STEPS, sheets.advance()) {
      const uint32_t line = sheets.at() + warp * 64 + lane / 4 * 8;
      const uint32_t base = uniform(tile_address(ring.base));
      const int steps = uniform(min(s.last - first, FACTOR_STEPS));
      uint32_t stage = uniform(ring.stage);
      if (FACTORS) barrier_wait(sheets.full(), sheets.parity);
      const uint32_t flag = FACTORS ? shared_word(sheets.extreme()) : 0;
      if ((COLS < 256 || (SCALED && !FACTORS)) && steps == FACTOR_STEPS) {  // otherwise the widest tile gains nothing, and spills
        sum_steps<FACTOR_STEPS, FACTORS>(totals, ring, base, stage, s.p, line, split, warp);
      } else {
#pragma unroll 1
        for (int i = 0; i < steps; i++) sum_steps<1, FACTORS>(totals, ring, base, stage, s.p, line + i * LINE, split, warp);
      }
      extreme |= flag;
      if (FACTORS) barrier_arrive(sheets.empty());
    }
    return extreme;
  }

  // Writes a warp's 16 rows. Those of 16-bit values pass through swizzled patches, which TMA takes unless it would write too much.
  static INLINE void store(const float (&v)[SUMS], const Schedule &s, const TensorMap &map, uint32_t patches, int row) {
    const LayerParams &p = s.p;
    const View &d = p.out.d;
    const int lane = threadIdx.x % 32, n = min(p.n, s.col + COLS);
    if (row >= s.end) return;
    if (d.storage == F32) {
#pragma unroll
      for (int i = 0; i < SUMS; i += 2) {
        const int r = row + lane / 4 + i / 2 % 2 * 8, c = s.col + i / 4 * 8 + lane % 4 * 2;
        if (r < s.end && c < n) *(float2 *)(row_of<float>(d, r) + c) = {v[i], v[i + 1]};
      }
      return;
    }
#pragma unroll
    for (int first = 0; first < COLS; first += 64) {
      const uint32_t patch = patches + (p.patches > 1 ? first / 64 * PATCH_BYTES : 0);
      if (lane == 0 && (first == 0 || p.patches == 1)) stores_wait<0>();
      __syncwarp();
#pragma unroll
      for (int j = 0; j < 4 && first + 16 * j < COLS; j++) {
        const float *x = v + first / 2 + 8 * j;
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     ::"r"(patch + lane % 16 * 128 + ((2 * j + lane / 16) ^ (lane % 8)) * 16),
                     "r"(narrow_pair(d.storage, x[0], x[1])), "r"(narrow_pair(d.storage, x[2], x[3])),
                     "r"(narrow_pair(d.storage, x[4], x[5])), "r"(narrow_pair(d.storage, x[6], x[7])) : "memory");
      }
      if (first + 64 <= COLS && row + 16 <= s.end) {
        fence_async_proxy();
        __syncwarp();
        if (lane == 0) tile_store(map, s.col + first, row, patch);
        continue;
      }
      __syncwarp();
#pragma unroll 1
      for (int r = lane / 8, c = s.col + first + lane % 8 * 8; r < min(16, s.end - row) && c < n; r += 4)
        *(uint4 *)(row_of<uint16_t>(d, row + r) + c) = shared_vector(patch + r * 128 + (lane % 8 ^ r % 8) * 16);
    }
  }

  static INLINE void consume(Ring ring, Sheets sheets, Schedule s, const TensorMap &d, int warp) {
    const LayerParams &p = s.p;
    const int lane = threadIdx.x % 32;
    while (s.next()) {
      // The scales for the totals are fetched into the cache now, and into registers only when those are free.
      const int row = s.row + rank(p) * ROWS + warp * 16;
      auto scale_of_col = [&](int i) { return Scales(p, s.scales_of_b(), 1, 0).of(min(s.col + 32 * i + lane, p.n - 1)); };
      auto scale_of_row = [&](int h) { return Scales(p, p.a.scales, 0, 0).of(min(row + lane / 4 + 8 * h, s.end - 1)); };
      if (by_column(p)) {
        if (warp * 32 < COLS) prefetch_line(scale_of_col(warp));
        if ((warp + WARPS) * 32 < COLS) prefetch_line(scale_of_col(warp + WARPS));
        prefetch_line(scale_of_row(lane % 2));
      }
      float totals[SUMS] = {};
      bool suspect = by_step(p) ? sum<SCALED>(totals, ring, sheets, s, warp) : sum<false>(totals, ring, sheets, s, warp);
      if (!join_partials(totals, suspect, s, warp, WARPS)) continue;
      const float alpha = p.table ? p.table[s.group].alpha : p.weights.alpha;
      if (by_column(p)) {
        float of_cols[COLS / 32], of_rows[2];
#pragma unroll
        for (int i = 0; i < COLS / 32; i++) of_cols[i] = __ldg(scale_of_col(i)), suspect |= isinf(of_cols[i]);
#pragma unroll
        for (int h = 0; h < 2; h++) of_rows[h] = by_step(p) ? 1 : __ldg(scale_of_row(h)), suspect |= extreme_factor(of_rows[h], 1);
#pragma unroll
        for (int i = 0; i < SUMS / 2; i++) {
          const float scale = __shfl_sync(ALL_LANES, of_cols[i / 8], i / 2 % 4 * 8 + lane % 4 * 2 + i % 2);
          float *pair = totals + i / 2 * 4 + i % 2;
          pair[0] = pair[0] * of_rows[0] * scale, pair[2] = pair[2] * of_rows[1] * scale;
        }
      }
      if (SCALED && __any_sync(ALL_LANES, suspect)) {
        resum(s, row, 16, s.col, COLS);
        continue;
      }
      apply_epilogue<2, COLS / 8>(
          s, alpha, [&](int r, int c) -> float & { return totals[c / 2 * 4 + 2 * r + c % 2]; },
          [&](int r) { return row + lane / 4 + 8 * r; }, [&](int j) { return s.col + 8 * j + lane % 4 * 2; });
      store(totals, s, d, patch(p, ring, warp), row);
    }
    if (lane == 0) stores_wait<0>();
  }

  static INLINE void run(const TensorMap &a, const TensorMap &tail, const TensorMap &b, const TensorMap &d, const LayerParams &p) {
    constexpr bool MANY = WARPS == 8 && COLS > 64;
    const int warp = uniform(threadIdx.x / 32), rows = ROWS * p.cluster;
    if (threadIdx.x == WARPS * 32) prefetch(a), prefetch(tail), prefetch(b), prefetch(d);
    const Ring ring = make_ring(p, STAGE, WARPS * p.patches * PATCH_BYTES + FACTOR_WARPS * SHEET);
    const Sheets sheets{patch(p, ring, WARPS)};
    if (threadIdx.x < FACTOR_WARPS) {
      const Sheets own{sheets.base, threadIdx.x};
      barrier_init(own.full(), 32), barrier_init(own.empty(), 32 * WARPS);
    }
    set_up(p, ring, 1, WARPS, rows);
    if (warp >= WARPS) {
      become_producer<MANY>();
      if (warp == WARPS) load_tiles(ring, Schedule(p, ring, rows, COLS), a, tail, b);
      else if (by_step(p)) make_factors(sheets, Schedule(p, ring, rows, COLS), warp - WARPS - 1);
      __syncwarp();
    } else {
      become_consumer<MANY>();
      consume(ring, sheets, Schedule(p, ring, rows, COLS), d, warp);
    }
    if (p.cluster > 1) cluster_sync();  // a block must outlive its partner's arrivals at its barriers
  }
};

#define DIRECT_KERNEL(name, storage, rows, cols)                                                                   \
  KERNEL __launch_bounds__(rows * 2 + 128, 1)                                                                      \
      direct_##name##_##rows##x##cols(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap tail, \
                                      const __grid_constant__ TensorMap b, const __grid_constant__ TensorMap d,    \
                                      const __grid_constant__ LayerParams p) {                                     \
    DirectKernel<storage, rows, cols>::run(a, tail, b, d, p);                                                      \
  }
