package checkpoint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lowp/lowp/tensorio"
)

// A role is what a tensor does in a model. A checkpoint does not say, so it is told
// from the name, by lists that have been tried against the loaders' own code.
type role uint8

const (
	other     role = iota // no module's matrix: a bias, a norm, a convolution
	linear                // a linear layer in one of the repeated blocks
	expert                // one of those that is part of one expert of a mixture
	stack                 // all of a layer's experts in one tensor
	embedding             // a table that is indexed, not multiplied
	router                // chooses experts, which small errors would change
	head                  // gives the logits
	outer                 // a matrix of a vision or audio tower, or one outside the blocks
	unknown               // a matrix in a block whose name is on no list
)

// linearNames are the last parts of the names of linear layers.
var linearNames = strings.Fields(`
	q_proj k_proj v_proj o_proj out_proj qkv_proj gate_proj up_proj down_proj gate_up_proj
	q_a_proj q_b_proj kv_a_proj_with_mqa kv_b_proj in_proj in_proj_qkv in_proj_z in_proj_qkvz
	w1 w2 w3 wq wk wv wo wqkv Wqkv Wi Wo fc1 fc2 fc_in fc_out c_attn c_fc c_fc_0 c_fc_1 c_proj
	query key value dense query_key_value dense_h_to_4h dense_4h_to_h query_proj key_proj value_proj
	q k v o wi wi_0 wi_1 q_lin k_lin v_lin out_lin lin1 lin2 ffn ffn_output input_linear output_linear
	to_q to_k to_v`)

// fusedNames are layers that engines join into one matrix when they have one parent.
var fusedNames = [][]string{
	{"q_proj", "k_proj", "v_proj"}, {"gate_proj", "up_proj"}, {"w1", "w3"}, {"q_a_proj", "kv_a_proj_with_mqa"},
	{"in_proj_qkv", "in_proj_z"}, {"wq", "wk", "wv"}, {"query", "key", "value"}, {"query_proj", "key_proj", "value_proj"},
	{"q", "k", "v"}, {"wi_0", "wi_1"}, {"q_lin", "k_lin", "v_lin"}, {"c_fc_0", "c_fc_1"}, {"to_q", "to_k", "to_v"},
}

var (
	inBlock       = regexp.MustCompile(`\.\d+\.`)
	inExpert      = regexp.MustCompile(`^(.*experts)\.(?:expert_)?\d+\.`)
	stackName     = regexp.MustCompile(`(?i)(experts|moe)\.(.*\.)?(\w+_proj|\w+_linear|fc\d|w\d|v1)(\.weight)?$|\.mlp[12]_weight$`)
	embeddingName = regexp.MustCompile(`(^|\.)(\w*embed(d?ings?)?|embed_(tokens\w*|in|positions)|wte|wpe|shared|relative_attention_bias)$`)
	routerName    = regexp.MustCompile(`(^|\.)(gate|router(\.\w+)?|shared_expert_gate|gate\.wg)$`)
	headName      = regexp.MustCompile(`(^|\.)lm_head$|^(embed_out|output)$`)
	towerName     = regexp.MustCompile(`^(?:.*?\.)??((?:\w+_)?(?:vision|visual|vit|image|video|audio|speech|sam|qformer|connector|projector|perceiver|vqmodel|mtp)(?:_\w+)?)\.`)
)

// moduleOf returns the name of the module whose matrix t is.
func moduleOf(t tensorio.Tensor) (string, bool) {
	module, ok := strings.CutSuffix(t.Name(), ".weight")
	return module, ok && len(t.Shape()) == 2
}

// splitModule returns a module's parent, with its dot, and its own name.
func splitModule(module string) (parent, name string) {
	i := strings.LastIndex(module, ".") + 1
	return module[:i], module[i:]
}

func roleOf(t tensorio.Tensor) role {
	module, ok := moduleOf(t)
	_, name := splitModule(module)
	switch {
	case len(t.Shape()) == 3 && stackName.MatchString(t.Name()):
		return stack
	case !ok:
		return other
	case embeddingName.MatchString(module):
		return embedding
	case headName.MatchString(module):
		return head
	case !inBlock.MatchString(module) || towerName.MatchString(module):
		return outer
	case inExpert.MatchString(module) && slices.Contains(linearNames, name):
		return expert
	case routerName.MatchString(module):
		return router
	case strings.Contains(module, ".indexer."): // it picks the keys to attend to, as a router picks experts
		return router
	case slices.Contains(linearNames, name):
		return linear
	}
	return unknown
}

// fusedName returns a name that t shares with the layers that engines join it to,
// or its own if there are none.
func fusedName(t tensorio.Tensor) string {
	module, _ := moduleOf(t)
	parent, name := splitModule(module)
	for _, names := range fusedNames {
		if slices.Contains(names, name) {
			return parent + strings.Join(names, "+")
		}
	}
	return t.Name()
}

// kernelName returns a name that the step shares with all that one kernel multiplies,
// and that must therefore have one format: fused layers, or all of a layer's experts.
func (s *step) kernelName() string {
	switch s.role {
	case expert:
		return inExpert.FindStringSubmatch(s.Name())[1]
	case stack:
		parent, _ := splitModule(strings.TrimSuffix(s.Name(), ".weight"))
		return strings.TrimSuffix(parent, ".")
	}
	return fusedName(s.Tensor)
}

// isConv1D reports whether t is one of the layers of GPT-2 and its kin, which are
// [K, N]. Other models have linear layers of the same names, which widen, so N > K.
func isConv1D(t tensorio.Tensor) bool {
	module, ok := moduleOf(t)
	_, name := splitModule(module)
	return ok && (name == "c_attn" || name == "c_fc") && t.Rows() < t.Cols()
}
