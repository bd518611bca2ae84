// The C side of the back end. A tile is 16 rows of 16 words, and a word is two BF16 values that are neighbours along K.
// A panel is the consecutive tiles of 16 lines of an operand, one for each step of 32 along K.
#include <stdbool.h>
#include <stdint.h>

#define PACK_PARAMETERS                                                                                     \
	uint32_t *dst, long dst_step, const float *src, long pitch, long count, bool along_rows, bool transpose, \
		uint32_t *bits, uint32_t *below_least
#define MULTIPLY_PARAMETERS                                                                                       \
	float *sums, long pitch, const uint32_t *a, const uint32_t *b, const uint32_t *next_a, const uint32_t *next_b, \
		long down, long across, long steps, bool add

// lowp_amx_compiled reports whether the compiler knew the tile instructions.
int lowp_amx_compiled(void);

// lowp_amx_pack cuts a band of float32 values into count tiles, dst_step words apart, and transposes them if asked.
// If K runs along the rows, each tile is 16 rows by 32 columns of the band, and otherwise 32 by 16. It ORs the values
// into bits, and lowers below_least to one less than each magnitude, as unsigned bits, so that zeros drop out.
void lowp_amx_pack(bool tiles, PACK_PARAMETERS);

// lowp_amx_multiply stores in sums, or adds to them, down by across blocks of 32×32 sums, from two panels of a and two
// of b each. It prefetches the operands of the next call.
void lowp_amx_multiply(bool tiles, MULTIPLY_PARAMETERS);

void lowp_amx_model_pack(PACK_PARAMETERS);
void lowp_amx_model_multiply(MULTIPLY_PARAMETERS);
