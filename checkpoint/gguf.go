package checkpoint

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// This file has llama.cpp's rules for GGUF.

var errNeedsGGUF = fmt.Errorf("%w: lowp writes GGUF only from a whole GGUF model, whose tokenizer and settings it keeps; "+
	"make one with llama.cpp's convert_hf_to_gguf.py, or write .safetensors", lowp.ErrUnsupported)

var (
	// ggufLinear matches the weights that llama.cpp only ever multiplies by.
	ggufLinear = regexp.MustCompile(`^(enc\.|dec\.)?blk\.\d+\.((cross_)?attn_(q|k|v|o|qkv|output|q_a|q_b|kv_a_mqa|kv_b)|` +
		`ffn_(up|gate|down|gate_up)(_exps|_shexp|\.\d+)?|ssm_(in|out)|shortconv\.(in|out)_proj)\.weight$`)
	// ggufOptional matches those that it also takes quantised, at a greater loss.
	ggufOptional = regexp.MustCompile(`^(token_embd|output|blk\.\d+\.(attn_(gate|k_b|v_b)|ssm_(x|dt)))\.weight$`)
	// ggufScaled matches those for which it looks for a global scale.
	ggufScaled = regexp.MustCompile(`^blk\.\d+\.(attn_(q|k|v|output)|ffn_(up|gate|down)(_exps)?)\.weight$`)
)

// scaledArchitectures are those in which llama.cpp has been seen to apply global
// scales. It loads them in any architecture, but many of its graphs pass over them.
var scaledArchitectures = []string{"llama", "qwen3", "qwen3moe"}

func takesGGUF(_ source, t tensorio.Tensor, asked bool) (bool, string) {
	switch {
	case len(t.Shape()) < 2:
		return false, ""
	case ggufOptional.MatchString(t.Name()):
		return asked, "better left as it is"
	}
	return ggufLinear.MatchString(t.Name()), "not known to be a linear layer"
}

// adjustGGUF leaves out a global scale that llama.cpp might not apply.
func adjustGGUF(q *quantizer, s *step) {
	if !s.scheme.hasGlobal() {
		return
	}
	applied := ggufScaled.MatchString(s.Name()) && slices.Contains(scaledArchitectures, q.src.Metadata()["general.architecture"])
	if !applied && s.scheme.Recipe != mx.SingleLevel {
		s.scheme.withoutGlobal()
	}
	s.entry.SingleLevel = s.scheme.GlobalScale == 1 || s.scheme.Recipe == mx.SingleLevel
}

func reviewGGUF(q *quantizer, steps []*step) (warnings []string, err error) {
	if slices.ContainsFunc(steps, func(s *step) bool { return s.converted() && isQuantized(s.Tensor) }) {
		warnings = append(warnings, "some weights were quantised already, and the losses add up; start from F16 or BF16 if you can")
	}
	if q.Recipe != mx.SingleLevel && q.GlobalScale != 1 && slices.ContainsFunc(steps, func(s *step) bool { return s.converted() && s.entry.SingleLevel }) {
		warnings = append(warnings, "some weights get no global scale, since llama.cpp may not apply one to them, and small weights lose precision by that")
	}
	return warnings, nil
}
