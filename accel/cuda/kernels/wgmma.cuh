// The matrix product on Hopper: D = A * B' for operands whose rows run along K.
//
// A persistent block has one warpgroup that feeds a ring of stages through TMA and two that each sum 64 x 256 outputs.
// Blocks work in clusters of two, one above the other, and each loads half of B's tile for both.
#pragma once

#include <cuda_fp16.h>

#include "normalize.cuh"

enum class Unit {
  BF16,
  F16,
  I8,       // exact int32 sums
  E4M3,     // 14-bit sums, added to float32 totals after every 128 products
  DECODING  // A is E4M3 and becomes scaled F16 in registers; B is F16 in the order TO_F16_SHUFFLED
};

// The ring of stages and the rest of a block's shared memory.
template <Unit U> struct Ring {
  static constexpr bool DECODES = U == Unit::DECODING;
  static constexpr int STAGES = 4, WARPS = 8;
  static constexpr int A_ROW = DECODES ? STEP_BYTES / 2 : STEP_BYTES;
  static constexpr int A_BYTES = TILE_M * A_ROW, B_BYTES = TILE_N * STEP_BYTES, MULTIPLIER_BYTES = DECODES ? TILE_M * 4 : 0;
  static constexpr int PATCHES = DECODES ? 4 : 2;  // for each warp's output
  static constexpr int PATCHES_AT = STAGES * (A_BYTES + B_BYTES);
  static constexpr int MULTIPLIERS_AT = PATCHES_AT + WARPS * PATCHES * PATCH_BYTES;
  static constexpr int BARRIERS_AT = MULTIPLIERS_AT + STAGES * MULTIPLIER_BYTES;
  static_assert(BARRIERS_AT + STAGES * 16 <= WGMMA_SHARED);

  uint32_t base;
  uint32_t position = 0;  // steps so far

  INLINE uint32_t stage(uint32_t back = 0) const { return (position - back) % STAGES; }
  INLINE uint32_t parity() const { return position / STAGES & 1; }
  INLINE uint32_t a() const { return base + stage() * (A_BYTES + B_BYTES); }
  INLINE uint32_t b() const { return a() + A_BYTES; }
  INLINE uint32_t multipliers() const { return base + MULTIPLIERS_AT + stage() * MULTIPLIER_BYTES; }
  INLINE uint32_t patch(int warp, int i) const { return base + PATCHES_AT + (warp * PATCHES + i % PATCHES) * PATCH_BYTES; }
  INLINE uint32_t full() const { return base + BARRIERS_AT + stage() * 16; }
  INLINE uint32_t empty(uint32_t back = 0) const { return base + BARRIERS_AT + stage(back) * 16 + 8; }

  // Tells both producers of the cluster that this warp has finished with the stage before the current one.
  INLINE void release() const {
    if (DECODES) barrier_arrive(empty(1));  // every lane has read it
    if (threadIdx.x % 32 < 2) barrier_arrive(empty(1), threadIdx.x % 32);
  }
};

// The output tiles of one block. Clusters go down a band of rows before they move right, so that those which run
// at the same time share their operands in L2.
struct Tiles {
  int down, across, tall, index = blockIdx.x / 2, row, col;

  INLINE Tiles(const WgmmaParams &p) : down(ceil_div(p.m, 2 * TILE_M)), across(ceil_div(p.n, TILE_N)), tall(p.band) {}

  INLINE bool next() {
    if (index >= down * across) return false;
    int band = index / (tall * across), within = index % (tall * across), height = min(tall, down - band * tall);
    int x = within / height;
    row = ((band * tall + within % height) * 2 + blockIdx.x % 2) * TILE_M;
    col = (band % 2 ? across - 1 - x : x) * TILE_N;
    index += gridDim.x / 2;
    return true;
  }
};

template <Unit U> INLINE void produce(Ring<U> ring, const TensorMap &a, const TensorMap &b, const WgmmaParams &p) {
  using R = Ring<U>;
  const int half = blockIdx.x % 2 * (TILE_N / 2);
  for (Tiles t(p); t.next();) {
    if (R::DECODES) await_late_rows(p.late, t.col);
    for (int step = 0; step < p.steps; step++, ring.position++) {
      barrier_wait(ring.empty(), ring.parity() ^ 1);
      barrier_expect(ring.full(), R::A_BYTES + R::B_BYTES + R::MULTIPLIER_BYTES);
      tile_load_both(ring.b() + half * STEP_BYTES, b, step * STEP_BYTES, t.col + half, ring.full());
      tile_load(ring.a(), a, step * R::A_ROW, t.row, ring.full());
      if (R::DECODES)
        bulk_load(ring.multipliers(), p.multipliers + (int64_t)step * t.down * 2 * TILE_M + t.row, R::MULTIPLIER_BYTES, ring.full());
    }
  }
}

// Reads this warp's 16 x 64 codes of A, which lie under the 64-byte swizzle, and scales them into four fragments.
INLINE void decode_fragments(uint32_t (&a)[16], const Ring<Unit::DECODING> &ring, int warp) {
  const int lane = threadIdx.x % 32, row = warp * 16 + lane % 16;
  uint32_t multipliers[2], codes[4];
#pragma unroll
  for (int i = 0; i < 2; i++)
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(multipliers[i]) : "r"(ring.multipliers() + (warp * 16 + i * 8 + lane / 4) * 4));
#pragma unroll
  for (int block = 0; block < 2; block++) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(codes[0]), "=r"(codes[1]), "=r"(codes[2]), "=r"(codes[3])
                 : "r"(ring.a() + row * 64 + ((block * 2 + lane / 16) ^ (row / 2 % 4)) * 16));
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const __half2 both = (__half2 &)multipliers[i % 2], multiplier = block ? __high2half2(both) : __low2half2(both);
      uint32_t *fragment = a + block * 8 + i / 2 * 4 + i % 2;
      const uint2 pairs = f16_of_e4m3x4(codes[i]);
      fragment[0] = mul_f16x2(pairs.x, (uint32_t &)multiplier);
      fragment[2] = mul_f16x2(pairs.y, (uint32_t &)multiplier);
    }
  }
}

// Starts one step's products and waits for those of the step before. The fragments serve Unit::DECODING alone.
template <Unit U> INLINE void chain_step(uint32_t (&sums)[128], uint32_t (&fragments)[16], Ring<U> &ring, int warp, bool first) {
  barrier_wait(ring.full(), ring.parity());
  if constexpr (U == Unit::DECODING) {
    decode_fragments(fragments, ring, warp);
    pin(fragments);
  }
  const uint64_t a = tile_descriptor(ring.a() + warp / 4 * 64 * STEP_BYTES), b = tile_descriptor(ring.b());
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const int add = i > 0 || !first;
    if constexpr (U == Unit::BF16) wgmma_bf16(sums, a + 2 * i, b + 2 * i, add);
    if constexpr (U == Unit::F16) wgmma_f16(sums, a + 2 * i, b + 2 * i, add);
    if constexpr (U == Unit::I8) wgmma_i8(sums, a + 2 * i, b + 2 * i, add);
    if constexpr (U == Unit::DECODING) wgmma_f16_registers(sums, fragments + 4 * i, b + 2 * i, add);
  }
  wgmma_commit();
  wgmma_wait<1>();
  if (!first) ring.release();
  ring.position++;
}

// Sums one tile in a single chain. Unit::DECODING needs an even number of steps: with a branch between the two,
// ptxas would wait after every wgmma.
template <Unit U> INLINE void sum_tile(uint32_t (&sums)[128], Ring<U> &ring, int warp, int steps) {
  uint32_t even[16], odd[16];  // one set is decoded while wgmma reads the other
#pragma unroll 1
  for (int step = 0; step < steps; step += U == Unit::DECODING ? 2 : 1) {
    chain_step(sums, even, ring, warp, step == 0);
    if constexpr (U == Unit::DECODING) chain_step(sums, odd, ring, warp, false);
  }
  wgmma_wait<0>();
  pin(sums);
  ring.release();
}

// The FP8 units take half a tile at a time, which leaves registers for the float32 totals. One warpgroup adds while
// the other multiplies.
INLINE void sum_tile(uint32_t (&sums)[128], Ring<Unit::E4M3> &ring, int warp, int steps) {
  uint32_t part[64];
#pragma unroll
  for (uint32_t &s : sums) s = 0;
#pragma unroll 1
  for (int step = 0; step < steps; step++) {
    barrier_wait(ring.full(), ring.parity());
    const uint64_t a = tile_descriptor(ring.a() + warp / 4 * 64 * STEP_BYTES), b = tile_descriptor(ring.b());
    ring.position++;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      pin(part);
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < 4; i++) wgmma_e4m3(part, a + 2 * i, b + half * (128 * STEP_BYTES / 16) + 2 * i, i > 0);
      wgmma_commit();
      wgmma_wait<0>();
      pin(part);
      if (half) ring.release();
#pragma unroll
      for (int i = 0; i < 64; i++) sums[half * 64 + i] = __float_as_uint(__uint_as_float(sums[half * 64 + i]) + __uint_as_float(part[i]));
    }
  }
}

// The powers of two that undo the normalisation of a warp's outputs, as BF16. They are loaded before the sums are
// made and first touched after, so that nothing waits for them.
struct Factors {
  uint32_t rows[2] = {0x3F80, 0x3F80};
  uint32_t cols[4] = {};  // lane l has the pairs of columns l, l + 32 and so on

  INLINE Factors(const WgmmaParams &p, int row, int col) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2; i++)
      if (p.row_factors) rows[i] = p.row_factors[row + lane / 4 + 8 * i];
#pragma unroll
    for (int i = 0; i < 4; i++)
      if (p.col_factors) cols[i] = ((const uint32_t *)(p.col_factors + col))[lane + 32 * i];
  }
};

// Finishes the patch that starts `first` columns into the tile. A thread's v[4j + 2h + i] is the output at its
// row + 8h and col + 8j + i.
template <int N> INLINE void scale_patch(float (&v)[N], const WgmmaParams &p, const Factors &factors, int first, int col) {
#pragma unroll
  for (int i = 0; i < N; i++) v[i] *= from_bf16(factors.rows[i / 2 % 2]);
  if (p.col_factors) {
#pragma unroll
    for (int j = 0; j < N / 4; j++) {
      const int pair = first / 2 + 4 * j;
      const uint32_t both = __shfl_sync(ALL_LANES, factors.cols[pair / 32], pair % 32 + threadIdx.x % 4);
#pragma unroll
      for (int i = 0; i < 4; i++) v[4 * j + i] *= __uint_as_float(i % 2 ? both & 0xFFFF0000 : both << 16);
    }
  }
  if (p.out.bias || p.out.alpha != 1) {
#pragma unroll
    for (int j = 0; j < N / 4; j++) {
      const float2 bias = p.out.bias ? __ldg((const float2 *)(p.out.bias + col + 8 * j)) : float2{-0.0f, -0.0f};
#pragma unroll
      for (int i = 0; i < 4; i++) v[4 * j + i] = fmaf(v[4 * j + i], p.out.alpha, i % 2 ? bias.y : bias.x);
    }
  }
}

// TMA clips a store only to a multiple of 16 bytes, so its map of D ends at the last such. This writes the columns
// beyond, if they are in the given patch.
template <int SIZE> INLINE void store_fringe(const WgmmaParams &p, uint32_t patch, int row, int col) {
  const int lane = threadIdx.x % 32, width = (p.n - col) * SIZE;  // in bytes
  if (p.n % (16 / SIZE) == 0 || width >= 128 || lane >= 16 || row + lane >= p.m) return;
#pragma unroll 1
  for (int at = max(width, 0) / 16 * 16; at < width; at += 2) {
    uint16_t bits;
    asm volatile("ld.shared.b16 %0, [%1];" : "=h"(bits) : "r"(patch + lane * 128 + (at ^ lane % 8 * 16)) : "memory");
    row_of<uint16_t>(p.out.d, row + lane)[((int64_t)col * SIZE + at) / 2] = bits;
  }
}

// Sends a warp's 16 rows out through swizzled patches of 128 bytes a row.
template <int STORAGE, Unit U>
INLINE void store_tile(const uint32_t (&sums)[128], const Ring<U> &ring, const TensorMap &d, const WgmmaParams &p,
                       const Factors &factors, int warp, int row, int col) {
  constexpr int COLS = STORAGE == F32 ? 32 : 64;
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int n = 0; n < TILE_N / COLS; n++) {
    float v[COLS / 2];
#pragma unroll
    for (int i = 0; i < COLS / 2; i++) v[i] = U == Unit::I8 ? (float)(int)sums[n * COLS / 2 + i] : __uint_as_float(sums[n * COLS / 2 + i]);
    scale_patch(v, p, factors, n * COLS, col + n * COLS + lane % 4 * 2);
    const uint32_t patch = ring.patch(warp, n);
    if (lane == 0) stores_wait<Ring<U>::PATCHES - 1>();
    __syncwarp();
#pragma unroll
    for (int j = 0; j < 4; j++) {
      const float *x = v + j * COLS / 8;
      if constexpr (STORAGE == F32) {
        const uint32_t at = patch + lane / 4 * 128 + ((2 * j + lane % 4 / 2) ^ (lane / 4)) * 16 + lane % 2 * 8;
        asm volatile("st.shared.v2.f32 [%0], {%1, %2}; st.shared.v2.f32 [%0 + 1024], {%3, %4};"
                     ::"r"(at), "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]) : "memory");
      } else {
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     ::"r"(patch + lane % 16 * 128 + ((2 * j + lane / 16) ^ (lane % 8)) * 16),
                     "r"(to_pair(STORAGE, x[0], x[1])), "r"(to_pair(STORAGE, x[2], x[3])),
                     "r"(to_pair(STORAGE, x[4], x[5])), "r"(to_pair(STORAGE, x[6], x[7])) : "memory");
      }
    }
    fence_async_proxy();
    __syncwarp();
    if (lane == 0) tile_store(d, col + n * COLS, row, patch);
    store_fringe<128 / COLS>(p, patch, row, col + n * COLS);
  }
}

template <Unit U> INLINE void consume(Ring<U> ring, const TensorMap &d, const WgmmaParams &p, int warp) {
  const int lane = threadIdx.x % 32;
  uint32_t sums[128] = {};
  for (Tiles t(p); t.next();) {
    const int row = t.row + warp * 16;
    Factors factors(p, row, t.col);
    sum_tile(sums, ring, warp, p.steps);
    pin(factors.rows), pin(factors.cols);
    if (p.out.d.storage == BF16) store_tile<BF16>(sums, ring, d, p, factors, warp, row, t.col);
    else if (p.out.d.storage == F16) store_tile<F16>(sums, ring, d, p, factors, warp, row, t.col);
    else store_tile<F32>(sums, ring, d, p, factors, warp, row, t.col);
  }
  if (lane == 0) stores_wait<0>();
}

template <Unit U> INLINE void multiply(const TensorMap &a, const TensorMap &b, const TensorMap &d, const WgmmaParams &p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  // The shuffles show the compiler that these are uniform, and keep it from working them out again at every step.
  const Ring<U> ring{__shfl_sync(ALL_LANES, (uint32_t)__cvta_generic_to_shared(memory), 0)};
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
  if (threadIdx.x == 0) {
    for (Ring<U> r = ring; r.position < r.STAGES; r.position++) {
      barrier_init(r.full(), 1);
      barrier_init(r.empty(), (r.DECODES ? 2 + 32 : 2) * r.WARPS);
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    prefetch(a), prefetch(b), prefetch(d);
  }
  cluster_sync();
  await_previous_kernel();
  if (refused(p.gate)) return;
  if (warp >= ring.WARPS) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    if (threadIdx.x == ring.WARPS * 32) produce(ring, a, b, p);
    if (ring.DECODES && warp > ring.WARPS && p.late.progress) rewrite_late_rows(p.late);
    __syncwarp();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
    consume(ring, d, p, warp);
  }
  cluster_sync();  // a block must outlive its partner's arrivals at its barriers
}

#define WGMMA_KERNEL(name, unit)                                                                 \
  KERNEL __cluster_dims__(2, 1, 1) __launch_bounds__(WGMMA_THREADS, 1)                           \
      name(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,             \
           const __grid_constant__ TensorMap d, const __grid_constant__ WgmmaParams p) {         \
    multiply<unit>(a, b, d, p);                                                                  \
  }
WGMMA_KERNEL(mul_bf16, Unit::BF16)
WGMMA_KERNEL(mul_f16, Unit::F16)
WGMMA_KERNEL(mul_i8, Unit::I8)
WGMMA_KERNEL(mul_e4m3, Unit::E4M3)
WGMMA_KERNEL(mul_decoding, Unit::DECODING)
