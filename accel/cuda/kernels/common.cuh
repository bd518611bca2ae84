// Element access and small helpers that every kernel uses.
#pragma once

#include "../params.h"

#define INLINE __device__ __forceinline__
#define KERNEL extern "C" __global__ void

constexpr uint32_t ALL_LANES = 0xFFFFFFFF;

INLINE int ceil_div(int a, int b) { return (a + b - 1) / b; }

INLINE void refuse(const Gate &g) { *g.card = *g.host = g.serial; }
INLINE bool refused(const Gate &g) { return *(volatile uint64_t *)g.card == g.serial; }

// Lets the next kernel start its prologue while this one runs, where the card can do that.
INLINE void launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Returns when the kernel ahead in the stream has ended; see Launch.Early in package driver.
INLINE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// PTX's byte permutation. Unlike __byte_perm, bit 3 of a selector spreads the byte's sign.
INLINE uint32_t permute(uint32_t lo, uint32_t hi, uint32_t selectors) {
  uint32_t r;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(r) : "r"(lo), "r"(hi), "r"(selectors));
  return r;
}

INLINE float from_bf16(uint32_t bits) { return __uint_as_float(bits << 16); }

INLINE float from_f16(uint16_t bits) {
  float r;
  asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(bits));
  return r;
}

// Rounds two values to nearest even, as F16 or BF16.
INLINE uint32_t to_pair(int storage, float lo, float hi) {
  uint32_t r;
  if (storage == F16) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
  else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
  return r;
}

// sm_80 has no BF16 multiplication; adding -0 changes nothing.
INLINE uint32_t mul_bf16x2(uint32_t a, uint32_t b) {
  uint32_t r;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(0x80008000));
  return r;
}

// An E8M0 code as two equal BF16 values. Codes 0 and 255 give zero and infinity, so callers treat them apart.
INLINE uint32_t scale_bf16x2(uint32_t code) { return code * 0x00800080; }

template <class T> INLINE T *row_of(const View &v, int64_t row) { return (T *)(v.data + row * v.stride); }

// The exact value of an element. Integers have at most 16 bits.
INLINE double element(const View &v, int64_t row, int64_t col) {
  const uint8_t *p = row_of<uint8_t>(v, row);
  switch (v.storage) {
    case NIBBLE: return v.table[p[col / 2] >> (col % 2 * 4) & 15];
    case BYTE: return v.table[p[col]];
    case F16: return from_f16(((const uint16_t *)p)[col]);
    case BF16: return from_bf16(((const uint16_t *)p)[col]);
    case F32: return ((const float *)p)[col];
    case SIGNED: return ((const int16_t *)p)[col];
    case UNSIGNED: return ((const uint16_t *)p)[col];
    default: return ((const double *)p)[col];
  }
}
