/* The floating-point modes that fenv.h does not reach. */
#ifndef LOWP_TEST_FLOAT_MODES_H
#define LOWP_TEST_FLOAT_MODES_H

#if defined(__x86_64__)
#include <xmmintrin.h>
static inline unsigned long float_modes(void) { return _mm_getcsr() & ~0x3Fu; /* without the flags */ }
static inline void flush_to_zero(void) { _mm_setcsr(_mm_getcsr() | 0x8040); /* results and inputs */ }
#elif defined(__aarch64__)
static inline unsigned long float_modes(void) { return __builtin_aarch64_get_fpcr(); }
static inline void flush_to_zero(void) { __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1u << 24); }
#else
#error "the tests cannot set flush-to-zero on this processor"
#endif

#endif
