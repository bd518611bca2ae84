// Hopper's asynchronous instructions: barriers in shared memory, the tensor copy engine (TMA) and wgmma.
// Addresses in shared memory are 32-bit offsets.
#pragma once

#include "common.cuh"

struct alignas(64) TensorMap { uint64_t opaque[16]; };

INLINE void barrier_init(uint32_t barrier, uint32_t arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

INLINE void barrier_expect(uint32_t barrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Arrives at the barrier that has this address in the cluster's block of the given rank.
INLINE void barrier_arrive(uint32_t barrier, uint32_t rank) {
  asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
               "  mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier), "r"(rank) : "memory");
}

INLINE void barrier_arrive(uint32_t barrier) { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory"); }

INLINE void barrier_wait(uint32_t barrier, uint32_t parity) {
  asm volatile("{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
               "  @!done bra AGAIN; }" ::"r"(barrier), "r"(parity) : "memory");
}

// True in one lane of a warp.
INLINE bool elected() {
  uint32_t r;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xFFFFFFFF; selp.b32 %0, 1, 0, one; }" : "=r"(r));
  return r;
}

INLINE void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

INLINE void prefetch(const TensorMap &map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

INLINE void prefetch_line(const void *at) { asm volatile("prefetch.global.L1 [%0];" ::"l"(at)); }

INLINE void bulk_load(uint32_t dst, const void *src, uint32_t bytes, uint32_t barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(dst), "l"(src), "r"(bytes), "r"(barrier) : "memory");
}

// Starts a copy of four bytes. barrier_await_words arrives at a barrier when this thread's copies have landed.
INLINE void copy_word(uint32_t dst, const void *src) { asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(dst), "l"(src) : "memory"); }
// The same for the first few bytes of a word. Its others become zero.
INLINE void copy_word(uint32_t dst, const void *src, int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(dst), "l"(src), "r"(bytes) : "memory");
}
INLINE void barrier_await_words(uint32_t barrier) { asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory"); }
INLINE void await_words() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// The policy for data that will be read again, or for data that should not push anything else out of L2.
INLINE uint64_t cache_policy(bool once) {
  uint64_t policy;
  if (once) asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  else asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  return policy;
}

INLINE void bulk_load(uint32_t dst, const void *src, uint32_t bytes, uint32_t barrier, uint64_t policy) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;"
               ::"r"(dst), "l"(src), "r"(bytes), "r"(barrier), "l"(policy) : "memory");
}

INLINE void tile_load(uint32_t dst, const TensorMap &map, int x, int y, uint32_t barrier, uint64_t policy) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1, {%2, %3}], [%4], %5;"
               ::"r"(dst), "l"(&map), "r"(x), "r"(y), "r"(barrier), "l"(policy) : "memory");
}

INLINE void tile_load(uint32_t dst, const TensorMap &map, int x, int y, uint32_t barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               ::"r"(dst), "l"(&map), "r"(x), "r"(y), "r"(barrier) : "memory");
}

// Loads one tile into both blocks of a cluster of two.
INLINE void tile_load_both(uint32_t dst, const TensorMap &map, int x, int y, uint32_t barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(dst), "l"(&map), "r"(x), "r"(y), "r"(barrier), "h"((uint16_t)3) : "memory");
}

INLINE void tile_load_both(uint32_t dst, const TensorMap &map, int x, int y, uint32_t barrier, uint64_t policy) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint"
               " [%0], [%1, {%2, %3}], [%4], %5, %6;" ::"r"(dst), "l"(&map), "r"(x), "r"(y), "r"(barrier), "h"((uint16_t)3), "l"(policy) : "memory");
}

// Stores a tile that will not be read again, so it should not push the operands out of L2.
INLINE void tile_store(const TensorMap &map, int x, int y, uint32_t src) {
  asm volatile("{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
               "  cp.async.bulk.tensor.2d.global.shared::cta.bulk_group.L2::cache_hint [%0, {%1, %2}], [%3], policy;"
               "  cp.async.bulk.commit_group; }" ::"l"(&map), "r"(x), "r"(y), "r"(src) : "memory");
}

// Waits until at most PENDING of this thread's stores have yet to read their shared memory.
template <int PENDING> INLINE void stores_wait() { asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory"); }

INLINE uint32_t shared_word(uint32_t at) {
  uint32_t r;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(r) : "r"(at) : "memory");
  return r;
}

INLINE uint4 shared_vector(uint32_t at) {
  uint4 r;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"(at) : "memory");
  return r;
}

INLINE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE uint2 f16_of_e4m3x4(uint32_t codes) {
  uint2 r;
  asm("{ .reg .b16 lo, hi; mov.b32 {lo, hi}, %2; cvt.rn.f16x2.e4m3x2 %0, lo; cvt.rn.f16x2.e4m3x2 %1, hi; }"
      : "=r"(r.x), "=r"(r.y) : "r"(codes));
  return r;
}

INLINE uint32_t mul_f16x2(uint32_t a, uint32_t b) {
  uint32_t r;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b));
  return r;
}

// Describes to wgmma a tile of 128-byte rows under the 128-byte swizzle. Adding 2 moves 32 bytes along K.
INLINE uint64_t tile_descriptor(uint32_t address) {
  return (address & 0x3FFFF) >> 4 | 1ull << 16 | (1024ull >> 4) << 32 | 1ull << 62;
}

// The low half of that, which is all that varies.
INLINE uint32_t tile_address(uint32_t address) { return (address & 0x3FFFF) >> 4 | 1 << 16; }
INLINE uint64_t descriptor_at(uint32_t low) {
  uint64_t r;
  asm("mov.b64 %0, {%1, 0x40000040};" : "=l"(r) : "r"(low));
  return r;
}

// Shows the compiler that x is the same in all lanes, so that it can keep what follows from x in uniform registers.
template <class T> INLINE T uniform(T x) { return __shfl_sync(ALL_LANES, x, 0); }

INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> INLINE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory"); }

// Keeps the compiler from moving uses of registers across a wgmma fence or wait.
template <int N> INLINE void pin(uint32_t (&r)[N]) {
#pragma unroll
  for (int i = 0; i < N; i++) asm volatile("" : "+r"(r[i])::"memory");
}

template <int N> INLINE void pin(float (&r)[N]) {
#pragma unroll
  for (int i = 0; i < N; i++) asm volatile("" : "+f"(r[i])::"memory");
}

// The first operands of a wgmma are its sums: their names in the instruction, and their constraints.
#define NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define NAMES_16 NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_32 NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_48 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_64 NAMES_48 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_96 NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
                          ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_128 NAMES_96 ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
                           ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_8(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3]), c(d[i + 4]), c(d[i + 5]), c(d[i + 6]), c(d[i + 7])
#define SUMS_16(c, i) SUMS_8(c, i), SUMS_8(c, i + 8)
#define SUMS_32(c, i) SUMS_16(c, i), SUMS_16(c, i + 16)
#define SUMS_48(c, i) SUMS_32(c, i), SUMS_16(c, i + 32)
#define SUMS_64(c, i) SUMS_32(c, i), SUMS_32(c, i + 32)
#define SUMS_96(c, i) SUMS_64(c, i), SUMS_32(c, i + 64)
#define SUMS_128(c, i) SUMS_64(c, i), SUMS_64(c, i + 64)

// Each of these sets d to a * b, plus d if add is not 0. The sums are bits: float32, or int32 for int8.
#define WGMMA_64x256(name, instruction, tail)                                                \
  INLINE void name(uint32_t (&d)[128], uint64_t a, uint64_t b, int add) {                    \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %130, 0; wgmma.mma_async.sync.aligned." \
                 instruction " {" NAMES_128 "}, %128, %129, add" tail "; }"                  \
                 : SUMS_128("+r", 0) : "l"(a), "l"(b), "r"(add));                            \
  }
WGMMA_64x256(wgmma_bf16, "m64n256k16.f32.bf16.bf16", ", 1, 1, 0, 0")
WGMMA_64x256(wgmma_f16, "m64n256k16.f32.f16.f16", ", 1, 1, 0, 0")
WGMMA_64x256(wgmma_i8, "m64n256k32.s32.s8.s8", "")

INLINE void wgmma_f16_registers(uint32_t (&d)[128], const uint32_t *a, uint64_t b, int add) {
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %133, 0; wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16"
               " {" NAMES_128 "}, {%128, %129, %130, %131}, %132, add, 1, 1, 0; }"
               : SUMS_128("+r", 0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(add));
}

INLINE void wgmma_e4m3(uint32_t (&d)[64], uint64_t a, uint64_t b, int add) {
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %66, 0; wgmma.mma_async.sync.aligned.m64n128k32.f32.e4m3.e4m3"
               " {" NAMES_64 "}, %64, %65, add, 1, 1; }" : SUMS_64("+r", 0) : "l"(a), "l"(b), "r"(add));
}

// The same for 64 x n outputs, told apart by their number of sums. wgmma_registers takes BF16 or F16 with A in registers.
// wgmma_shared takes 32 bytes of each row of two tiles in shared memory; as their storage, BYTE stands for E4M3.
#define WGMMA_SHAPE(n, sums, o0, o1, o2, o3, o4, o5)                                                                      \
  template <int STORAGE, bool ADD> INLINE void wgmma_registers(float (&d)[sums], const uint32_t *a, uint64_t b) {          \
    if constexpr (STORAGE == BF16) WGMMA_REGISTERS_AS(n, "bf16.bf16", sums, o0, o1, o2, o3, o4, o5);                       \
    if constexpr (STORAGE == F16) WGMMA_REGISTERS_AS(n, "f16.f16", sums, o0, o1, o2, o3, o4, o5);                          \
  }                                                                                                                        \
  template <int STORAGE, bool ADD> INLINE void wgmma_shared(float (&d)[sums], uint64_t a, uint64_t b) {                    \
    if constexpr (STORAGE == BYTE) WGMMA_SHARED_AS(n, "k32.f32.e4m3.e4m3", sums, o0, o1, o2, "");                          \
    if constexpr (STORAGE == BF16) WGMMA_SHARED_AS(n, "k16.f32.bf16.bf16", sums, o0, o1, o2, ", 0, 0");                    \
    if constexpr (STORAGE == F16) WGMMA_SHARED_AS(n, "k16.f32.f16.f16", sums, o0, o1, o2, ", 0, 0");                       \
  }
#define WGMMA_REGISTERS_AS(n, types, sums, o0, o1, o2, o3, o4, o5)                                                        \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." types " {" NAMES_##sums "}, {%" #o0 ", %" #o1 ", %" #o2 \
               ", %" #o3 "}, %" #o4 ", %" #o5 ", 1, 1, 0;"                                                               \
               : SUMS_##sums("+f", 0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"((int)ADD))
#define WGMMA_SHARED_AS(n, types, sums, o0, o1, o2, tail)                                                                       \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" NAMES_##sums "}, %" #o0 ", %" #o1 ", %" #o2 ", 1, 1" tail ";" \
               : SUMS_##sums("+f", 0) : "l"(a), "l"(b), "n"((int)ADD))
WGMMA_SHAPE(16, 8, 8, 9, 10, 11, 12, 13)
WGMMA_SHAPE(32, 16, 16, 17, 18, 19, 20, 21)
WGMMA_SHAPE(64, 32, 32, 33, 34, 35, 36, 37)
WGMMA_SHAPE(96, 48, 48, 49, 50, 51, 52, 53)
WGMMA_SHAPE(128, 64, 64, 65, 66, 67, 68, 69)
WGMMA_SHAPE(192, 96, 96, 97, 98, 99, 100, 101)
WGMMA_SHAPE(256, 128, 128, 129, 130, 131, 132, 133)
