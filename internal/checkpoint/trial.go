package checkpoint

import (
	"cmp"
	"context"
	"errors"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Trial is what one way of quantising a tensor would cost and lose.
type Trial struct {
	Target
	Bytes int64
	Loss  mx.Loss
	Err   error // why the format cannot hold the tensor
}

// Compare quantises t to each format, or to all if there are none, under each
// scale rule and recipe, and keeps only the losses. A zero block is each
// format's own and, for float32 scales, the other usual ones too.
func Compare(ctx context.Context, t tensorio.Tensor, formats []mx.Format, block mx.Block, progress func(done, total int64)) ([]Trial, error) {
	if len(formats) == 0 {
		formats = mx.Formats()
	}
	var trials []Trial
	for _, f := range formats {
		for _, to := range variants(f, block) {
			trials = append(trials, Trial{Target: to})
		}
	}
	p := &pool{total: t.Size() * int64(len(trials)), progress: progress}
	for i := range trials {
		trial := &trials[i]
		q := quantizer{trial.Target}
		entry := q.entry(t)
		entry.Shape = t.Shape()
		trial.Bytes = entry.Size()
		trial.Loss, trial.Err = q.stream(ctx, p, t, func(int, mx.Matrix) error { return nil })
		if trial.Err != nil && (trial.Format.Scale() == lowp.E8M0 || !errors.Is(trial.Err, lowp.ErrValue)) {
			return nil, trial.Err
		}
	}
	return trials, nil
}

func variants(f mx.Format, block mx.Block) (all []Target) {
	base := Target{Format: f, Block: cmp.Or(block, f.Block())}
	switch {
	case f == mx.NVFP4:
		for base.Recipe = mx.ModelOpt; base.Recipe <= mx.SingleLevel; base.Recipe++ {
			all = append(all, base)
		}
	case f.Scale() == lowp.E8M0:
		for base.Rule = mx.Floor; base.Rule <= mx.Even; base.Rule++ {
			all = append(all, base)
		}
	case block == mx.Block{}:
		for _, base.Block = range []mx.Block{wholeTensor, {Rows: 1, Cols: mx.Whole}, f.Block(), {Rows: 1, Cols: 128}} {
			all = append(all, base)
		}
	default:
		all = append(all, base)
	}
	return all
}
