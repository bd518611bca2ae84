//go:build cgo && linux && amd64 && !purego

package amx

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/cpu"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/matmul"
)

// backend is the CPU's, with other sums.
type backend struct {
	accel.Backend
	unit unit
	// leastSide is the least M, N and K at which the tiles repay the packing.
	leastSide int
}

func open() (accel.Backend, error) {
	if x := &cpu.X86; !x.HasAMXTile || !x.HasAMXBF16 || !x.HasAVX512BW {
		return nil, errors.New("this processor has no AMX for BF16")
	}
	if !tilesCompiled() {
		return nil, errors.New("this program was built with a C compiler that predates AMX")
	}
	if err := kernel.RequestTiles(); err != nil {
		return nil, fmt.Errorf("the operating system does not grant the use of the tiles: %w", err)
	}
	return &backend{Backend: accel.CPU(), unit: tiles, leastSide: blockSide}, nil
}

func (*backend) Name() string { return "amx" }

func (b *backend) Device() string { return b.Backend.Device() + ", AMX" }

func (b *backend) Mul(ctx context.Context, d lowp.Matrix, x, y lowp.Operand, opt gemm.Options) error {
	return gemm.Mul(b.withTiles(ctx), d, x, y, opt)
}

func (b *backend) MulGrouped(ctx context.Context, d lowp.Matrix, x lowp.Operand, y []lowp.Operand, groups gemm.Groups, opt gemm.Options) error {
	return gemm.MulGrouped(b.withTiles(ctx), d, x, y, groups, opt)
}

// withTiles adds the tiles to the routes of gemm.Fast. A nil context is left for gemm to refuse.
func (b *backend) withTiles(ctx context.Context) context.Context {
	if ctx == nil {
		return nil
	}
	suits := func(p *matmul.Problem) bool { return min(p.M, p.N, p.K) >= max(b.leastSide, 1) }
	return matmul.WithMatrixUnit(ctx, matmul.Route{Name: "amx", Suits: suits, Plan: b.plan})
}
