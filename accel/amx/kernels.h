// The kernels, written once for the hardware and for its model. The file that includes this defines PACK and
// MULTIPLY as their names, TARGET as their attributes, and the TILE macros as the instructions.

enum { SIDE = 16, TILE = SIDE * SIDE, BLOCK = 2 * SIDE, LINE = 64 };

typedef uint32_t words __attribute__((vector_size(LINE), aligned(4), may_alias));
typedef float floats __attribute__((vector_size(LINE), aligned(4), may_alias));

#ifdef __clang__
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (words){__VA_ARGS__})
#endif
#define EVENS(x, y) SHUFFLE(x, y, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30)
#define ODDS(x, y) SHUFFLE(x, y, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31)
#define UNROLLED _Pragma("GCC unroll 16")

// Each round rotates the eight bits of a word's index by one, so four exchange its row and its column.
TARGET static inline void transpose_tile(words *tile) {
	UNROLLED for (int round = 0; round < 4; round++) {
		words next[SIDE];
		UNROLLED for (int i = 0; i < SIDE / 2; i++) {
			next[i] = EVENS(tile[2 * i], tile[2 * i + 1]);
			next[i + SIDE / 2] = ODDS(tile[2 * i], tile[2 * i + 1]);
		}
		UNROLLED for (int i = 0; i < SIDE; i++) tile[i] = next[i];
	}
}

TARGET void PACK(PACK_PARAMETERS) {
	words all = {0}, least = ~all;
	for (; count > 0; count--, dst += dst_step, src += along_rows ? BLOCK : SIDE) {
		words *tile = (words *)dst;
		for (int i = 0; i < SIDE; i++) {
			const float *first = src + (along_rows ? i : 2 * i) * pitch;
			words x = *(const words *)first, y = *(const words *)(first + (along_rows ? SIDE : pitch));
			words below_x = (x & INT32_MAX) - 1, below_y = (y & INT32_MAX) - 1;
			words less = (words)(below_x < below_y), below = (below_x & less) | (below_y & ~less);
			less = (words)(below < least);
			least = (below & less) | (least & ~less);
			all |= x | y;
			tile[i] = along_rows ? EVENS(x, y) >> 16 | ODDS(x, y) : x >> 16 | y;
		}
		if (transpose) transpose_tile(tile);
	}
	for (int i = 0; i < SIDE; i++) {
		*bits |= all[i];
		if (least[i] < *below_least) *below_least = least[i];
	}
}

// A block's sums wait in memory, and are added to the total a few rows at a time while the tiles work on the next.
struct pending {
	floats rows[BLOCK][2] __attribute__((aligned(LINE)));
	float *total;
	long done;
};

TARGET static inline void add_pending(struct pending *p, long pitch, long rows) {
	for (; rows > 0 && p->done < BLOCK; rows--, p->done++) {
		floats *total = (floats *)(p->total + p->done * pitch);
		total[0] += p->rows[p->done][0];
		total[1] += p->rows[p->done][1];
	}
}

// prefetch asks for some lines in the second-level cache, and returns where they end.
TARGET static inline const uint32_t *prefetch(const uint32_t *p, long lines) {
	for (; lines > 0; lines--, p += SIDE) __builtin_prefetch(p, 0, 2);
	return p;
}

// Tiles 0 to 3 hold a block of sums, 4 and 5 its rows of A, and 6 and 7 its columns of B. Two panels of A stay in the
// first-level cache while those of B stream past them.
TARGET void MULTIPLY(MULTIPLY_PARAMETERS) {
	const long panel = steps * TILE, rows_per_step = (BLOCK + steps - 1) / steps;
	const long a_lines = (BLOCK + across - 1) / across, b_lines = (BLOCK + down - 1) / down;
	struct pending pending;
	pending.done = BLOCK;
	TILE_BEGIN();
	for (long i = 0; i < down; i++, a += 2 * panel) {
		const uint32_t *ahead = i + 1 < down ? a + 2 * panel : next_a;
		for (long j = 0; j < across; j++) {
			TILE_ZERO(0);
			TILE_ZERO(1);
			TILE_ZERO(2);
			TILE_ZERO(3);
			for (const uint32_t *x = a, *y = b + 2 * j * panel; x < a + panel; x += TILE, y += TILE) {
				TILE_LOAD(4, x);
				TILE_STREAM(6, y);
				TILE_DOT(0, 4, 6);
				TILE_STREAM(7, y + panel);
				TILE_DOT(1, 4, 7);
				TILE_LOAD(5, x + panel);
				TILE_DOT(2, 5, 6);
				TILE_DOT(3, 5, 7);
				ahead = prefetch(ahead, a_lines);
				next_b = prefetch(next_b, b_lines);
				add_pending(&pending, pitch, rows_per_step);
			}
			float *to = sums + (i * pitch + j) * BLOCK;
			long stride = pitch;
			if (add) {
				pending.total = to, pending.done = 0;
				to = (float *)pending.rows, stride = BLOCK;
			}
			TILE_STORE(0, to, stride);
			TILE_STORE(1, to + SIDE, stride);
			TILE_STORE(2, to + SIDE * stride, stride);
			TILE_STORE(3, to + SIDE * stride + SIDE, stride);
		}
	}
	add_pending(&pending, pitch, BLOCK);
	TILE_END();
}
