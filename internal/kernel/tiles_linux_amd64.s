//go:build !purego

#include "textflag.h"

// Go's assembler knows no AMX, so these macros spell out its VEX encodings. An address is
// a base, a displacement and the bytes between rows, with registers given by these numbers.
#define rAX 0
#define rCX 1
#define rDX 2
#define rBX 3
#define rSI 6
#define rDI 7

#define VEX(prefix, opcode) BYTE $0xC4; BYTE $0xE2; BYTE $(prefix); BYTE $(opcode)
#define ADDRESS(tile, disp, base, pitch) BYTE $(0x44|(tile<<3)); BYTE $((pitch<<3)|base); BYTE $(disp)

#define LDTILECFG_AX VEX(0x78, 0x49); BYTE $0x00
#define TILERELEASE VEX(0x78, 0x49); BYTE $0xC0
#define TILELOADD(disp, base, pitch, tile) VEX(0x7B, 0x4B); ADDRESS(tile, disp, base, pitch)
#define TILELOADDT1(disp, base, pitch, tile) VEX(0x79, 0x4B); ADDRESS(tile, disp, base, pitch)
#define TILESTORED(tile, disp, base, pitch) VEX(0x7A, 0x4B); ADDRESS(tile, disp, base, pitch)

// TDPB adds the product of two tiles of bytes to a third. Its kinds are TDPBUUD, TDPBUSD, TDPBSUD and TDPBSSD.
#define TDPB(kind, b, a, sums) VEX(((15-b)<<3)|kind, 0x5E); BYTE $(0xC0|(sums<<3)|a)
#define UU 0
#define US 1
#define SU 2
#define SS 3

// Palette 1, with eight tiles of 16 rows of 64 bytes.
DATA wholeTiles<>+0(SB)/8, $1
DATA wholeTiles<>+16(SB)/8, $0x0040004000400040
DATA wholeTiles<>+24(SB)/8, $0x0040004000400040
DATA wholeTiles<>+48(SB)/8, $0x1010101010101010
GLOBL wholeTiles<>(SB), RODATA|NOPTR, $64

// Tiles 0 to 3 hold a block of 32×32 sums, 4 and 5 its rows of A, and 6 and 7 its columns of B.
//
//	AX, SI  the upper and lower rows of A, CX bytes apart
//	BX, DI  the two panels of B, whose rows are DX bytes apart
//	R8      steps of 16 words that are left
//	R9      the block's first column, in bytes
//	R10     the next final row to prefetch, R11 the bytes to the one after, R12 their end
//	R13     what to prefetch of the rows ahead, R14 the bytes between those, R15 the block's first

// BLOCK_ROWS points AX and SI at the upper and lower halves of the block, in a matrix at AX whose rows are CX words apart.
#define BLOCK_ROWS \
	ADDQ R9, AX;  \
	MOVQ CX, SI;  \
	SHLQ $6, SI;  \
	ADDQ AX, SI;  \
	SHLQ $2, CX

// A goroutine may be on another thread at its next call, so each call sets the tiles up and gives them back.
#define MULTIPLY(kind) \
	LEAQ wholeTiles<>(SB), AX;      \
	LDTILECFG_AX;                   \
	MOVQ b_base+96(FP), DI;         \
	MOVQ $64, DX;                   \
	XORQ R9, R9;                    \
	MOVQ finalPitch+192(FP), R11;   \
	MOVQ ahead_base+136(FP), R15;   \
	MOVQ aheadPitch+160(FP), R14;   \
block:                              \
	MOVQ start_base+32(FP), AX;     \
	MOVQ lds+56(FP), CX;            \
	BLOCK_ROWS;                     \
	TILELOADD(0, rAX, rCX, 0);      \
	TILELOADD(64, rAX, rCX, 1);     \
	TILELOADD(0, rSI, rCX, 2);      \
	TILELOADD(64, rSI, rCX, 3);     \
	MOVQ final_base+168(FP), R10;   \
	ADDQ R9, R10;                   \
	MOVQ R11, R12;                  \
	SHLQ $5, R12;                   \
	ADDQ R10, R12;                  \
	MOVQ R15, R13;                  \
	LEAQ (R15)(R14*4), R15;         \
	MOVQ a_base+64(FP), AX;         \
	MOVQ lda+88(FP), CX;            \
	SHLQ $2, CX;                    \
	LEAQ (AX)(CX*8), SI;            \
	LEAQ (SI)(CX*8), SI;            \
	MOVQ DI, BX;                    \
	MOVQ kc+120(FP), R8;            \
	SHLQ $6, R8;                    \
	LEAQ 64(DI)(R8*1), DI;          \
	SHRQ $10, R8;                   \
	JZ   store;                     \
step:                               \
	TILELOADD(0, rAX, rCX, 4);      \
	TILELOADDT1(0, rBX, rDX, 6);    \
	TDPB(kind, 6, 4, 0);            \
	TILELOADDT1(0, rDI, rDX, 7);    \
	TDPB(kind, 7, 4, 1);            \
	TILELOADD(0, rSI, rCX, 5);      \
	TDPB(kind, 6, 5, 2);            \
	TDPB(kind, 7, 5, 3);            \
	PREFETCHT1 (R13);               \
	PREFETCHT1 (R13)(R14*1);        \
	PREFETCHT1 (R13)(R14*2);        \
	ADDQ R14, R13;                  \
	PREFETCHT1 (R13)(R14*2);        \
	SUBQ R14, R13;                  \
	CMPQ R10, R12;                  \
	JAE  next;                      \
	PREFETCHT1 (R10);               \
	PREFETCHT1 64(R10);             \
	PREFETCHT1 (R10)(R11*1);        \
	PREFETCHT1 64(R10)(R11*1);      \
	LEAQ (R10)(R11*2), R10;         \
next:                               \
	ADDQ $64, AX;                   \
	ADDQ $64, SI;                   \
	ADDQ $64, R13;                  \
	ADDQ $1024, BX;                 \
	ADDQ $1024, DI;                 \
	DECQ R8;                        \
	JNZ  step;                      \
store:                              \
	MOVQ c_base+0(FP), AX;          \
	MOVQ ldc+24(FP), CX;            \
	BLOCK_ROWS;                     \
	TILESTORED(0, 0, rAX, rCX);     \
	TILESTORED(1, 64, rAX, rCX);    \
	TILESTORED(2, 0, rSI, rCX);     \
	TILESTORED(3, 64, rSI, rCX);    \
	ADDQ $64, DI;                   \
	ADDQ $128, R9;                  \
	MOVQ panels+128(FP), AX;        \
	SHLQ $6, AX;                    \
	CMPQ R9, AX;                    \
	JB   block;                     \
	TILERELEASE;                    \
	RET

TEXT ·multiplyTilesSS(SB), NOSPLIT, $0-200
	MULTIPLY(SS)

TEXT ·multiplyTilesSU(SB), NOSPLIT, $0-200
	MULTIPLY(SU)

TEXT ·multiplyTilesUS(SB), NOSPLIT, $0-200
	MULTIPLY(US)

TEXT ·multiplyTilesUU(SB), NOSPLIT, $0-200
	MULTIPLY(UU)
