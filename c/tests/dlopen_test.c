/* Loads the library under other floating-point modes, which its threads must not inherit, then closes it and loads it again. */
#include <dlfcn.h>
#include <fenv.h>
#include <lowp.h>
#include <stdio.h>
#include <string.h>

#include "float_modes.h"

#define REQUIRE(condition) \
  if (!(condition)) return fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

enum { COUNT = 1 << 21 }; /* so many that the library's own threads convert them */
static uint64_t doubles[COUNT];
static uint32_t floats[COUNT];

int main(int argc, char **argv) {
  /* 2^-140 (1 + 2^-20), whose nearest float is the subnormal 2^-140. */
  const uint64_t value = (uint64_t)(1023 - 140) << 52 | (uint64_t)1 << 32;
  const lowp_matrix src = lowp_view(doubles, sizeof doubles, "f64", 1, COUNT);
  const lowp_matrix dst = lowp_view(floats, sizeof floats, "f32", 1, COUNT);
  REQUIRE(argc == 2);
  for (int i = 0; i < COUNT; i++) doubles[i] = value;
  fesetround(FE_UPWARD);
  flush_to_zero();
  const unsigned long modes = float_modes();

  for (int round = 0; round < 3; round++) {
    lowp_status (*convert)(const lowp_context *, const lowp_matrix *, const lowp_matrix *, const lowp_convert_options *);
    void *library = dlopen(argv[1], RTLD_NOW);
    REQUIRE(library);
    void *symbol = dlsym(library, "lowp_convert");
    memcpy(&convert, &symbol, sizeof convert);
    memset(floats, 0, sizeof floats);
    REQUIRE(convert(NULL, &dst, &src, NULL) == LOWP_OK);
    for (int i = 0; i < COUNT; i++) REQUIRE(floats[i] == 1 << (149 - 140));
    REQUIRE(float_modes() == modes);
    REQUIRE(dlclose(library) == 0);
  }
  return 0;
}
