//go:build !purego

#include "textflag.h"

// func hasF16C() bool
TEXT ·hasF16C(SB), NOSPLIT, $0-1
	MOVL  $1, AX
	XORL  CX, CX
	CPUID
	BTL   $29, CX
	SETCS ret+0(FP)
	RET

// func isIntel() bool
TEXT ·isIntel(SB), NOSPLIT, $0-1
	XORL  AX, AX
	CPUID
	CMPL  BX, $0x756E6547 // "Genu", of "GenuineIntel"
	SETEQ ret+0(FP)
	RET
