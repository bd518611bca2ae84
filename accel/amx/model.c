//go:build cgo && linux && amd64 && !purego

// The kernels on a model of the tile instructions, for tests. Like the hardware, it flushes subnormal inputs and results.
#include <float.h>
#include <string.h>

#include "unit.h"

typedef union {
	uint16_t halves[16][32];
	float sums[16][16];
	int8_t bytes[16][64];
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

// The pitch counts 32-bit words.
static void store(const tile_register *t, void *p, long pitch) {
	for (int m = 0; m < 16; m++) memcpy((char *)p + 4 * m * pitch, t->bytes[m], sizeof t->bytes[m]);
}

#define PACK lowp_amx_model_pack
#define MULTIPLY lowp_amx_model_multiply
#define TARGET
#define TILE_BEGIN() tile_register tmm[8]
#define TILE_END()
#define TILE_ZERO(t) memset(&tmm[t], 0, sizeof tmm[t])
#define TILE_LOAD(t, p) memcpy(&tmm[t], p, sizeof tmm[t])
#define TILE_STREAM TILE_LOAD
#define TILE_STORE(t, p, pitch) store(&tmm[t], p, pitch)
#define TILE_DOT(c, a, b) dot(&tmm[c], &tmm[a], &tmm[b])
#include "kernels.h"
