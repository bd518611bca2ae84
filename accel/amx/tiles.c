//go:build cgo && linux && amd64 && !purego

// The kernels on AMX. Only their attributes enable its instructions, so the package needs no flags and loads anywhere.
#include "unit.h"

#if __has_include(<amxtileintrin.h>) || __has_include(<amxintrin.h>)
#include <immintrin.h>

static const struct {
	uint8_t palette, start_row, reserved[14];
	uint16_t row_bytes[16];
	uint8_t rows[16];
} whole_tiles = {.palette = 1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

#define PACK tiles_pack
#define MULTIPLY tiles_multiply
#define TARGET __attribute__((target("amx-tile,amx-bf16,avx512f,avx512bw")))
// A goroutine may be on another thread at its next call, so each call sets the tiles up and gives them back.
#define TILE_BEGIN() _tile_loadconfig(&whole_tiles)
#define TILE_END() _tile_release()
#define TILE_ZERO(t) _tile_zero(t)
#define TILE_LOAD(t, p) _tile_loadd(t, p, LINE)
#define TILE_STREAM(t, p) _tile_stream_loadd(t, p, LINE)
#define TILE_STORE(t, p, pitch) _tile_stored(t, p, (pitch) * sizeof(float))
#define TILE_DOT(c, a, b) _tile_dpbf16ps(c, a, b)

TARGET static void PACK(PACK_PARAMETERS);
TARGET static void MULTIPLY(MULTIPLY_PARAMETERS);
#include "kernels.h"

int lowp_amx_compiled(void) { return 1; }
#else
#define tiles_pack lowp_amx_model_pack
#define tiles_multiply lowp_amx_model_multiply
int lowp_amx_compiled(void) { return 0; }
#endif

void lowp_amx_pack(bool tiles, PACK_PARAMETERS) {
	(tiles ? tiles_pack : lowp_amx_model_pack)(dst, dst_step, src, pitch, count, along_rows, transpose, bits, below_least);
}

void lowp_amx_multiply(bool tiles, MULTIPLY_PARAMETERS) {
	(tiles ? tiles_multiply : lowp_amx_model_multiply)(sums, pitch, a, b, next_a, next_b, down, across, steps, add);
}
