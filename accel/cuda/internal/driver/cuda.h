// The part of NVIDIA's driver API that lowp calls, as CUDA 12 and 13 define it.
#include "dynamic.h"

typedef uint64_t Address;
typedef uintptr_t Handle;

typedef struct { int id, padding; union { char bytes[64]; int64_t number; unsigned sides[3]; } value; } LaunchAttribute;
typedef struct { unsigned grid[3], block[3], shared; Handle stream; LaunchAttribute *attributes; unsigned count; } LaunchConfig;
typedef struct { size_t x, y; int memory; void *host; Address device; Handle array; size_t pitch; } CopyEnd;
typedef struct { CopyEnd src, dst; size_t width, height; } Copy2D;

#define DRIVER(X)                                                                                                    \
  X(cuInit, (unsigned flags), (flags))                                                                               \
  X(cuDriverGetVersion, (int *version), (version))                                                                   \
  X(cuGetErrorString, (int code, const char **text), (code, text))                                                   \
  X(cuDeviceGetCount, (int *count), (count))                                                                         \
  X(cuDeviceGet, (int *device, int ordinal), (device, ordinal))                                                      \
  X(cuDeviceGetName, (char *name, int size, int device), (name, size, device))                                       \
  X(cuDeviceGetAttribute, (int *value, int attribute, int device), (value, attribute, device))                       \
  X(cuDevicePrimaryCtxRetain, (Handle *context, int device), (context, device))                                      \
  X(cuDevicePrimaryCtxRelease_v2, (int device), (device))                                                            \
  X(cuCtxPushCurrent_v2, (Handle context), (context))                                                                \
  X(cuCtxPopCurrent_v2, (Handle *context), (context))                                                                \
  X(cuStreamCreate, (Handle *stream, unsigned flags), (stream, flags))                                               \
  X(cuStreamSynchronize, (Handle stream), (stream))                                                                  \
  X(cuStreamDestroy_v2, (Handle stream), (stream))                                                                   \
  X(cuEventCreate, (Handle *event, unsigned flags), (event, flags))                                                  \
  X(cuEventRecord, (Handle event, Handle stream), (event, stream))                                                   \
  X(cuEventSynchronize, (Handle event), (event))                                                                     \
  X(cuEventElapsedTime, (float *ms, Handle start, Handle end), (ms, start, end))                                     \
  X(cuEventDestroy_v2, (Handle event), (event))                                                                      \
  X(cuModuleLoadData, (Handle *module, const char *ptx), (module, ptx))                                              \
  X(cuModuleGetFunction, (Handle *function, Handle module, const char *name), (function, module, name))              \
  X(cuModuleUnload, (Handle module), (module))                                                                       \
  X(cuFuncSetAttribute, (Handle function, int attribute, int value), (function, attribute, value))                   \
  X(cuLaunchKernelEx, (const LaunchConfig *config, Handle f, void **args, void **extra), (config, f, args, extra))   \
  X(cuMemAlloc_v2, (Address *at, size_t size), (at, size))                                                           \
  X(cuMemFree_v2, (Address at), (at))                                                                                \
  X(cuMemHostAlloc, (void **host, size_t size, unsigned flags), (host, size, flags))                                 \
  X(cuMemHostGetDevicePointer_v2, (Address *at, void *host, unsigned flags), (at, host, flags))                      \
  X(cuMemFreeHost, (void *host), (host))                                                                             \
  X(cuMemcpyHtoDAsync_v2, (Address dst, const void *src, size_t size, Handle stream), (dst, src, size, stream))      \
  X(cuMemsetD32Async, (Address at, unsigned value, size_t count, Handle stream), (at, value, count, stream))         \
  X(cuMemcpyAsync, (Address dst, Address src, size_t size, Handle stream), (dst, src, size, stream))                 \
  X(cuMemcpy2DAsync_v2, (const Copy2D *copy, Handle stream), (copy, stream))                                         \
  X(cuTensorMapEncodeTiled,                                                                                          \
    (void *map, int type, unsigned rank, Address at, const uint64_t *sizes, const uint64_t *strides,                 \
     const unsigned *box, const unsigned *steps, int interleave, int swizzle, int promotion, int fill),              \
    (map, type, rank, at, sizes, strides, box, steps, interleave, swizzle, promotion, fill))

DRIVER(DEFINE)

static inline const char *bind_driver(void *library) {
  DRIVER(BIND)
  return NULL;
}

enum { CLUSTER_DIMENSION = 4, PROGRAMMATIC_STREAM_SERIALIZATION = 6, MAP_BYTES = 128 };

// Launches a kernel whose arguments are `count` tensor maps and then one structure.
static inline int launch(Handle function, LaunchConfig config, int early, unsigned cluster, char *maps, int count, void *params) {
  LaunchAttribute attributes[2];
  config.attributes = attributes, config.count = 0;
  if (early) attributes[config.count++] = (LaunchAttribute){PROGRAMMATIC_STREAM_SERIALIZATION, 0, {.number = 1}};
  if (cluster > 1) attributes[config.count++] = (LaunchAttribute){CLUSTER_DIMENSION, 0, {.sides = {cluster, 1, 1}}};
  void *args[count + 1];
  for (int i = 0; i < count; i++) args[i] = maps + i * MAP_BYTES;
  args[count] = params;
  return cuLaunchKernelEx(&config, function, args, NULL);
}

// The driver wants a map aligned to 64 bytes, which Go cannot promise.
static inline int encode_map(void *map, int type, Address at, uint64_t cols, uint64_t rows, uint64_t pitch,
                             unsigned box_cols, unsigned box_rows, int swizzle) {
  enum { L2_PROMOTION_256B = 3 };
  _Alignas(64) char aligned[MAP_BYTES];
  int status = cuTensorMapEncodeTiled(aligned, type, 2, at, (uint64_t[]){cols, rows}, &pitch, (unsigned[]){box_cols, box_rows},
                                      (unsigned[]){1, 1}, 0, swizzle, L2_PROMOTION_256B, 0);
  __builtin_memcpy(map, aligned, MAP_BYTES);
  return status;
}
