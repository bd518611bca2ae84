package checkpoint

import (
	"cmp"
	"context"
	"errors"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Trial is what one way of quantising would cost and lose.
type Trial struct {
	Format   mx.Format `json:"format"`
	Block    string    `json:"block"`
	Rule     string    `json:"rule,omitempty"`
	Recipe   string    `json:"recipe,omitempty"`
	Bytes    int64     `json:"bytes"`
	*Quality           // nil if there is an error
	Error    string    `json:"error,omitempty"` // why the format cannot hold the values
}

// Candidates are the ways of quantising that a trial covers.
type Candidates struct {
	Formats []mx.Format // nil is all; each is tried under every scale rule or recipe
	// Block is each format's own if zero and, for float32 scales, the other usual ones too.
	Block mx.Block
}

// TryTensor quantises t in each of the ways, and keeps only the sizes and losses.
func TryTensor(ctx context.Context, t tensorio.Tensor, ways Candidates, opt Options) ([]Trial, error) {
	if err := t.Err(); err != nil {
		return nil, err
	}
	if len(ways.Formats) == 0 {
		ways.Formats = mx.Formats()
	}
	var quantizers []quantizer
	var total int64
	for _, f := range ways.Formats {
		for _, to := range variants(f, ways.Block) {
			quantizers, total = append(quantizers, quantizer{to}), total+quantizer{to}.passes()*t.Size()
		}
	}
	ctx, p, err := newPool(ctx, total, opt)
	if err != nil {
		return nil, err
	}
	var trials []Trial
	for _, q := range quantizers {
		entry := q.entry(t)
		entry.Shape = t.Shape()
		if err := entry.Check(); err != nil {
			return nil, err
		}
		loss, err := q.stream(ctx, p, t, func(int, mx.Matrix) error { return nil })
		if err != nil && (q.Format.Scale() == lowp.E8M0 || !errors.Is(err, lowp.ErrValue)) {
			return nil, err
		}
		trial := Trial{Format: q.Format, Block: q.Block.String(), Bytes: entry.Size(), Error: cause(t, err)}
		if q.Format == mx.NVFP4 {
			trial.Recipe = q.Recipe.String()
		} else if q.Format.Scale() == lowp.E8M0 {
			trial.Rule = q.Rule.String()
		}
		if err == nil {
			trial.Quality = qualityOf(loss)
		}
		trials = append(trials, trial)
	}
	return trials, nil
}

func variants(f mx.Format, block mx.Block) (all []Target) {
	base := Target{Format: f, Options: mx.Options{Block: cmp.Or(block, f.Block())}}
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
