//go:build cgo && linux && amd64 && !purego

// The kernels on a model of the tile instructions, for tests. Like the hardware, it flushes subnormal inputs and results.
#include <float.h>
#include <string.h>

#include "unit.h"

typedef union {
	uint16_t halves[16][32];
	float sums[16][16];
	int8_t bytes[16][64];
	uint32_t integers[16][16];
} tile_register;

static float flush(double x) { return __builtin_fabsf((float)x) < FLT_MIN ? (float)x * 0 : (float)x; }

static double widen(uint16_t half) {
	union {
		uint32_t bits;
		float value;
	} x = {(uint32_t)half << 16};
	return flush(x.value);
}

// dot is TDPBF16PS, which sums the even and the odd products apart before it adds both to c.
static void dot(tile_register *c, const tile_register *a, const tile_register *b) {
	for (int m = 0; m < 16; m++) {
		for (int n = 0; n < 16; n++) {
			float sum[2] = {0, 0};
			for (int k = 0; k < 32; k++) {
				sum[k % 2] = flush(sum[k % 2] + widen(a->halves[m][k]) * widen(b->halves[k / 2][2 * n + k % 2]));
			}
			c->sums[m][n] = flush(c->sums[m][n] + flush(sum[0] + sum[1]));
		}
	}
}

// dot_bytes is TDPBSSD, whose sums wrap.
static void dot_bytes(tile_register *c, const tile_register *a, const tile_register *b) {
	for (int m = 0; m < 16; m++) {
		for (int n = 0; n < 16; n++) {
			for (int k = 0; k < 64; k++) c->integers[m][n] += (uint32_t)(a->bytes[m][k] * b->bytes[k / 4][4 * n + k % 4]);
		}
	}
}

// The pitches count 32-bit words.
static void load(tile_register *t, const void *p, long pitch) {
	for (int m = 0; m < 16; m++) memcpy(t->bytes[m], (const char *)p + 4 * m * pitch, sizeof t->bytes[m]);
}

static void store(const tile_register *t, void *p, long pitch) {
	for (int m = 0; m < 16; m++) memcpy((char *)p + 4 * m * pitch, t->bytes[m], sizeof t->bytes[m]);
}

#define PACK lowp_amx_model_pack
#define MULTIPLY lowp_amx_model_multiply
#define BYTES lowp_amx_model_multiply_bytes
#define TARGET
#define TILE_BEGIN() tile_register tmm[8]
#define TILE_END()
#define TILE_ZERO(t) memset(&tmm[t], 0, sizeof tmm[t])
#define TILE_LOAD(t, p) memcpy(&tmm[t], p, sizeof tmm[t])
#define TILE_LOAD_ROWS(t, p, pitch) load(&tmm[t], p, pitch)
#define TILE_STREAM TILE_LOAD
#define TILE_STORE(t, p, pitch) store(&tmm[t], p, pitch)
#define TILE_DOT(c, a, b) dot(&tmm[c], &tmm[a], &tmm[b])
#define TILE_DOT_BYTES(c, a, b) dot_bytes(&tmm[c], &tmm[a], &tmm[b])
#include "kernels.h"
