package kernel

import "github.com/lowp/lowp"

// tileInt32 describes a kernel on AMX, which holds its sums in two by two tiles.
func tileInt32(a, b lowp.Type, run int32Func) Int32Kernel {
	return Int32Kernel{A: a, B: b, MR: 32, NR: 2 * WordPanel, KStep: 64, BlockBytes: 1 << 20, run: run}
}

// Int32Tiles returns the integer kernels on AMX, or nil if they cannot run. They are in no
// row of the table of CPUs, since the first call has to ask the operating system for the tiles.
func Int32Tiles() []Int32Kernel {
	if !Has(AVX512 | VNNI512) {
		return nil
	}
	return int32Tiles()
}

// Int32TileTwins returns plain Go kernels of the same shapes, with which any machine can test their callers.
func Int32TileTwins() (twins []Int32Kernel) {
	for _, a := range []lowp.Type{lowp.I8, lowp.U8} {
		twins = append(twins, tileInt32(a, lowp.I8, nil).Twin(), tileInt32(a, lowp.U8, nil).Twin())
	}
	for i := range twins {
		twins[i].runRow = nil
	}
	return twins
}
