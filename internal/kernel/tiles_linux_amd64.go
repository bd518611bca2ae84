//go:build !purego

package kernel

import (
	"sync"
	"syscall"

	"golang.org/x/sys/cpu"

	"github.com/lowp/lowp"
)

// RequestTiles asks Linux to let the process use AMX. From then on, an alternate signal stack needs about 11 KiB.
func RequestTiles() error {
	const requestPermission, tileData = 0x1023, 18 // ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA
	if _, _, errno := syscall.Syscall(syscall.SYS_ARCH_PRCTL, requestPermission, tileData, 0); errno != 0 {
		return errno
	}
	return nil
}

var int32Tiles = sync.OnceValue(func() []Int32Kernel {
	if !cpu.X86.HasAMXTile || !cpu.X86.HasAMXInt8 || RequestTiles() != nil {
		return nil
	}
	return []Int32Kernel{
		tileInt32(lowp.I8, lowp.I8, multiplyTilesSS), tileInt32(lowp.I8, lowp.U8, multiplyTilesSU),
		tileInt32(lowp.U8, lowp.I8, multiplyTilesUS), tileInt32(lowp.U8, lowp.U8, multiplyTilesUU),
	}
})

// The letters say whether A and B are signed or unsigned.

//go:noescape
func multiplyTilesSS(c []int32, ldc int, start []int32, lds int, a []int32, lda int, b []int32, kc, panels int, ahead []byte, aheadPitch int, final []byte, finalPitch int)

//go:noescape
func multiplyTilesSU(c []int32, ldc int, start []int32, lds int, a []int32, lda int, b []int32, kc, panels int, ahead []byte, aheadPitch int, final []byte, finalPitch int)

//go:noescape
func multiplyTilesUS(c []int32, ldc int, start []int32, lds int, a []int32, lda int, b []int32, kc, panels int, ahead []byte, aheadPitch int, final []byte, finalPitch int)

//go:noescape
func multiplyTilesUU(c []int32, ldc int, start []int32, lds int, a []int32, lda int, b []int32, kc, panels int, ahead []byte, aheadPitch int, final []byte, finalPitch int)
