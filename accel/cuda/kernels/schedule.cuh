// How the narrow and the direct kernels share out a product: a ring of stages, groups of rows, tiles, and pieces of K.
//
// Blocks are persistent. Each takes whole tiles in turn, but if the launch says so, the last waves of tiles are laid
// end to end along K and cut into equal runs, one for each block ("stream-K"). The block that has the end of a tile
// adds the partial sums of the others in a fixed order, so the result is the same from run to run.
#pragma once

#include "sm90.cuh"

// Shared memory holds the stages, then a kernel's own bytes, two barriers for each stage, and the table of groups.
struct Ring {
  uint32_t base, barriers;
  int stages, stage = 0;
  uint32_t parity = 0;

  INLINE uint32_t full() const { return barriers + stage * 16; }
  INLINE uint32_t empty() const { return full() + 8; }
  INLINE uint32_t groups() const { return barriers + stages * 16; }

  INLINE void advance() {
    if (++stage == stages) stage = 0, parity ^= 1;
  }
};

// The sum of x over the lanes up to this one.
INLINE int64_t running_sum(int64_t x) {
#pragma unroll
  for (int d = 1; d < 32; d *= 2) {
    const int64_t below = __shfl_up_sync(ALL_LANES, x, d);
    if (threadIdx.x % 32 >= d) x += below;
  }
  return x;
}

// One warp writes three numbers for each group: the rows of tiles before it, its first row, and its end. The total of
// the rows of tiles follows. If the list is not valid, that is zero.
INLINE void lay_out_groups(int *table, const LayerParams &p, int tile_rows) {
  const Groups &g = p.groups;
  auto entry = [&](int i) -> int64_t {
    const uint8_t *at = g.list + i * g.entry_pitch;
    const int64_t x = g.entry_bytes == 8 ? *(const int64_t *)at : *(const int32_t *)at;
    return x < 0 || x > p.m ? p.m + 1 : x;
  };
  auto aligned = [&](uint32_t row) { return (row + g.align - 1) / g.align * g.align; };
  int64_t rows = 0, tiles = 0;
  bool valid = true;
#pragma unroll 1
  for (int first = 0; first < g.count; first += 32) {
    const int index = first + threadIdx.x % 32, i = min(index, g.count - 1);
    const int64_t listed = g.list ? entry(i) : g.stride, before = g.ends && i > 0 ? entry(i - 1) : 0, after = rows + running_sum(aligned(listed));
    const int64_t start = g.stride ? (int64_t)i * g.stride : g.ends ? min(aligned(before), p.m) : after - aligned(listed);
    const int64_t end = g.ends ? listed : start + listed, size = index < g.count ? max(end - start, (int64_t)0) : 0;
    if (index < g.count) valid &= listed <= p.m && (size == 0 || end <= p.m) && (end >= start || end == before) && (!g.stride || size <= g.stride);
    const int own = ceil_div(size, tile_rows), through = tiles + running_sum(own);
    if (index < g.count) table[3 * i] = through - own, table[3 * i + 1] = start, table[3 * i + 2] = end;
    rows = __shfl_sync(ALL_LANES, after, 31), tiles = __shfl_sync(ALL_LANES, through, 31);
  }
  valid = __all_sync(ALL_LANES, valid);
  if (threadIdx.x % 32 == 0) table[3 * g.count] = valid ? tiles : 0;
  if (!valid) *g.fault = 1;
}

INLINE Ring make_ring(const LayerParams &p, int stage_bytes, int own_bytes) {
  extern __shared__ __align__(1024) uint8_t memory[];
  const uint32_t base = uniform<uint32_t>(__cvta_generic_to_shared(memory));
  return {base, base + p.stages * stage_bytes + own_bytes, p.stages};
}

// Makes the ring's barriers and the table of groups. A stage is full after so many arrivals, and empty after so many releases by each block.
// All threads of the block call it.
INLINE void set_up(const LayerParams &p, const Ring &ring, int arrivals, int releases, int tile_rows) {
  if (threadIdx.x < p.stages) {
    barrier_init(ring.barriers + threadIdx.x * 16, arrivals);
    barrier_init(ring.barriers + threadIdx.x * 16 + 8, releases * p.cluster);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  if (p.groups.count && uniform(threadIdx.x / 32) == 1) lay_out_groups((int *)__cvta_shared_to_generic(ring.groups()), p, tile_rows);
  if (p.cluster > 1) cluster_sync();
  else __syncthreads();
}

// Schedule walks the pieces of work of one block, for a whole warp. A cluster counts as one block, whose tile is twice as high.
struct Schedule {
  const LayerParams &p;
  uint32_t groups;
  int tile_rows, tile_cols, across, block, blocks;
  int whole, index;                   // the tiles that are not shared, and the next of them
  uint32_t total, sharers, low, high;  // the steps of the other tiles, and what is left of this block's run

  // The current piece: steps from first up to last, of the tile at (row, col) in a group whose rows stop at end.
  int group = 0, row, end, col, first, last;

  INLINE Schedule(const LayerParams &p, const Ring &ring, int tile_rows, int tile_cols)
      : p(p), groups(ring.groups()), tile_rows(tile_rows), tile_cols(tile_cols), across(ceil_div(p.n, tile_cols)),
        block(blockIdx.x >> (p.cluster - 1)), blocks(gridDim.x >> (p.cluster - 1)), index(block) {
    const uint32_t tiles = across * (p.groups.count ? table(3 * p.groups.count) : ceil_div(p.m, tile_rows));
    whole = p.share ? max((int)(tiles / blocks) - 1, 0) * blocks : tiles;
    total = (tiles - whole) * p.steps, sharers = max(min(total, blocks), 1);
    low = min(block * total / sharers, total), high = min((block + 1) * total / sharers, total);
  }

  INLINE int table(int i) const { return uniform(shared_word(groups + 4 * i)); }

  // The current group's tensor map and scales of B.
  INLINE const TensorMap &map_of_b(const TensorMap &plain) const { return p.table ? ((const TensorMap *)p.maps)[group] : plain; }
  INLINE View scales_of_b() const { return p.table ? p.table[group].source.scales : p.weights.source.scales; }

  // A run is done backwards. Its one piece that another block waits for thus comes first, and a block waits only for
  // blocks of lower numbers, which have started before it.
  INLINE bool next() {
    uint32_t tile;
    if (high > low) {
      const uint32_t shared = (high - 1) / p.steps, start = shared * p.steps;
      tile = whole + shared, first = max(low, start) - start, last = high - start, high = start + first;
    } else if (index < whole) {
      tile = index, first = 0, last = p.steps, index += blocks;
    } else {
      return false;
    }
    locate(tile);
    return true;
  }

  // The first of the blocks that have earlier steps of the current tile.
  INLINE int first_sharer() const { return ((high - first + 1) * sharers - 1) / total; }

  // Tiles go down a band of rows before they move right, so that those which run together share operands in L2.
  INLINE void locate(uint32_t tile) {
    int start = 0;
    end = p.m;
    if (p.groups.count) {
      group = 0;
#pragma unroll 1
      for (int stride = 1 << (31 - __clz(p.groups.count)); stride > 0; stride /= 2)
        if (group + stride < p.groups.count && table(3 * (group + stride)) * across <= tile) group += stride;
      tile -= table(3 * group) * across, start = table(3 * group + 1), end = table(3 * group + 2);
    }
    const uint32_t down = (uint32_t)(end - start + tile_rows - 1) / tile_rows, band = tile / (p.band * across), within = tile % (p.band * across);
    const uint32_t height = min(p.band, down - band * p.band), x = within / height;
    row = start + (band * p.band + within % height) * tile_rows, col = (band % 2 ? across - 1 - x : x) * tile_cols;
  }
};

// The float32 scales of one step of A (side 0) or B (side 1), or a single 1 if there are none. Four E8M0 scales pass for one.
struct Scales {
  const uint8_t *at;
  uint32_t stride, shift;

  INLINE Scales(const LayerParams &p, const View &v, int side, int step)
      : at(v.data ? v.data + 4 * (step >> p.shifts[side][1]) : (const uint8_t *)p.one), stride(v.stride), shift(p.shifts[side][0]) {}
  INLINE const float *of(uint32_t row) const { return (const float *)(at + (uint64_t)(row >> shift) * stride); }
};

// A warp that has not the end of its tile hands its sums on and returns false. One that has, adds those of the others.
// Whether any of them is suspect travels with the sums.
template <int N> INLINE bool join_partials(float (&sums)[N], bool &suspect, const Schedule &s, int warp, int warps) {
  const LayerParams &p = s.p;
  const int lane = threadIdx.x % 32;
  auto flag = [&](int block) { return p.flags + block * WARP_FLAGS + warp; };
  auto partial = [&](int block) { return (float4 *)p.partials + (block * warps + warp) * (N / 4 * 32) + lane; };
  if (s.last < p.steps) {
#pragma unroll
    for (int i = 0; i < N / 4; i++) __stcg(partial(blockIdx.x) + 32 * i, float4{sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]});
    __syncwarp();
    if (lane == 0) asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(flag(blockIdx.x)), "r"(1 + suspect) : "memory");
    return false;
  }
  if (s.first == 0) return true;
  const int from = blockIdx.x - (s.block - s.first_sharer()) * p.cluster;
#pragma unroll 1
  for (int block = from + lane * p.cluster; block < blockIdx.x; block += 32 * p.cluster) {
    uint32_t state;
    do asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(state) : "l"(flag(block)) : "memory");
    while (!state);
    *flag(block) = 0, suspect |= state > 1;
  }
  __syncwarp();
  suspect = __any_sync(ALL_LANES, suspect);
  constexpr int TOGETHER = N <= 16 ? 4 : N <= 32 ? 2 : 1;  // blocks whose sums are on their way at once
#pragma unroll 1
  for (int block = from; block < blockIdx.x; block += TOGETHER * p.cluster) {
#pragma unroll
    for (int j = 0; j < TOGETHER; j++) {
      const int other = block + j * p.cluster;
#pragma unroll
      for (int i = 0; i < N / 4; i++) {
        const float4 x = j == 0 || other < blockIdx.x ? __ldcg(partial(other) + 32 * i) : float4{};
        sums[4 * i] += x.x, sums[4 * i + 1] += x.y, sums[4 * i + 2] += x.z, sums[4 * i + 3] += x.w;
      }
    }
  }
  return true;
}

// The warpgroups that sum take the registers that the producers do not need.
template <bool MANY> INLINE void become_producer() {
  if (MANY) asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
}
template <bool MANY> INLINE void become_consumer() {
  if (MANY) asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
}
