package bank

import (
	"fmt"
	"slices"

	"github.com/lowp/lowp"
)

const (
	// Inactive is the address of a lane that takes no part in an access.
	Inactive = -1

	// MaxBytes bounds addresses and tiles. It is far above any GPU's shared memory, whose size is not checked.
	MaxBytes = 1 << 24

	wordBytes = 4 // the width of a bank
	waveLanes = 64
	warpLanes = 32
	maxBanks  = 64
)

// An Access is one shared-memory instruction of one wave or warp.
type Access struct {
	Write     bool  // a store; the zero value is a load
	Bytes     int   // for each lane: 1, 2, 4, 8 or 16, and 12 for a load on AMD
	Addresses []int // the byte address of each lane, or Inactive; lanes past the end are inactive
}

// alignment is what a's addresses must be multiples of for it to run as one instruction.
func (a Access) alignment() int {
	if a.Bytes == 12 {
		return 16
	}
	return a.Bytes
}

func (a Access) address(lane int) int {
	if lane >= len(a.Addresses) {
		return Inactive
	}
	return a.Addresses[lane]
}

// misaligned reports whether some active lane's address is off the access's own alignment.
func (a Access) misaligned() bool {
	mask := a.alignment() - 1
	return slices.ContainsFunc(a.Addresses, func(address int) bool { return address != Inactive && address&mask != 0 })
}

// checkAccess returns an error unless the valid target t can issue a.
func (t Target) checkAccess(a Access) error {
	multiple := a.alignment()
	switch a.Bytes {
	case 1, 2, 4:
	case 8, 16:
		if t != NVIDIA {
			multiple = wordBytes // AMD splits the access into words
		}
	case 12:
		if a.Write || t == NVIDIA {
			return fmt.Errorf("%w: 12 bytes a lane is modelled only for reads on AMD", lowp.ErrUnsupported)
		}
	default:
		return fmt.Errorf("%w: %d bytes a lane: want 1, 2, 4, 8, 12 or 16", lowp.ErrOption, a.Bytes)
	}
	if len(a.Addresses) > t.Lanes() {
		return fmt.Errorf("%w: %d addresses, but %v has %d lanes", lowp.ErrShape, len(a.Addresses), t, t.Lanes())
	}
	for lane, address := range a.Addresses {
		switch {
		case address == Inactive:
		case address < 0 || address > MaxBytes-a.Bytes:
			return fmt.Errorf("%w: lane %d: address %d is outside 0 to %d", lowp.ErrValue, lane, address, MaxBytes-a.Bytes)
		case address%multiple != 0:
			return fmt.Errorf("%w: lane %d: address %d is not a multiple of %d, as a %d-byte access on %v needs (addresses count bytes)",
				lowp.ErrValue, lane, address, multiple, a.Bytes, t)
		}
	}
	return nil
}

// checkAccesses checks t and each access, and names the access where there are several.
func (t Target) checkAccesses(accesses []Access) error {
	if err := targets.Check(t); err != nil {
		return err
	}
	for i, a := range accesses {
		if err := t.checkAccess(a); err != nil {
			if len(accesses) > 1 {
				return fmt.Errorf("access %d: %w", i, err)
			}
			return err
		}
	}
	return nil
}
