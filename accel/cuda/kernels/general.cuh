// The product of any two operands, summed in float64. It serves whatever 16 bits cannot hold exactly.
#pragma once

#include "packed.cuh"

constexpr int GENERAL_DEPTH = 16;

// Fills tile[k][i] from an operand whose stored rows run along K, or across it.
INLINE void load_tile(double (&tile)[GENERAL_DEPTH][GENERAL_TILE + 1], const Operand &x, bool along_k, int first, int k0) {
#pragma unroll 1
  for (int n = threadIdx.x; n < GENERAL_DEPTH * GENERAL_TILE; n += 256) {
    const int k = along_k ? n % GENERAL_DEPTH : n / GENERAL_TILE, i = along_k ? n / GENERAL_DEPTH : n % GENERAL_TILE;
    const int row = along_k ? first + i : k0 + k, col = along_k ? k0 + k : first + i;
    tile[k][i] = row < x.rows && col < x.cols ? value(x, row, col) : 0;
  }
}

KERNEL __launch_bounds__(256, 3) mul_f64(const __grid_constant__ GeneralParams p) {
  __shared__ double a[GENERAL_DEPTH][GENERAL_TILE + 1], b[GENERAL_DEPTH][GENERAL_TILE + 1];
  const int across = ceil_div(p.n, GENERAL_TILE), row0 = blockIdx.x / across * GENERAL_TILE, col0 = blockIdx.x % across * GENERAL_TILE;
  const int y = threadIdx.x / 16, x = threadIdx.x % 16;
  double sums[4][4] = {};
  for (int k0 = 0; k0 < p.k; k0 += GENERAL_DEPTH) {
    load_tile(a, p.a, !p.trans_a, row0, k0);
    load_tile(b, p.b, p.trans_b, col0, k0);
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < GENERAL_DEPTH; k++) {
#pragma unroll
      for (int i = 0; i < 16; i++) sums[i / 4][i % 4] = fma(a[k][y + i / 4 * 16], b[k][x + i % 4 * 16], sums[i / 4][i % 4]);
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 16; i++) {
    const int row = row0 + y + i / 4 * 16, col = col0 + x + i % 4 * 16;
    if (row < p.m && col < p.n) row_of<double>(p.sums, row)[col] = sums[i / 4][i % 4];
  }
}
