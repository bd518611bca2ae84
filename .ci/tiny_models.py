"""Builds a tiny model with random weights for any architecture that transformers has."""

import copy
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

# The first of these that knows an architecture loads it.
KINDS = {
    "AutoModelForImageTextToText": modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    "AutoModelForSeq2SeqLM": modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    "AutoModelForMaskedLM": modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    "AutoModelForCausalLM": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
}

VOCABULARY = 512
SETTINGS_OF_SIZE = {
    VOCABULARY: "vocab_size vocab_size_per_layer_input",
    256: """intermediate_size ffn_dim d_ff n_inner hidden_dim encoder_ffn_dim decoder_ffn_dim ffn_hidden_size
        intermediate_size_mlp dense_intermediate_size mamba_d_ssm""",
    128: """hidden_size d_model n_embd dim embed_dim emb_dim embedding_size word_embed_proj_dim out_hidden_size
        moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size expert_ffn_hidden_size
        moe_shared_expert_intermediate_size lru_width attention_hidden_size pooler_hidden_size""",
    64: "q_lora_rank kv_lora_rank qk_head_dim",
    32: """head_dim d_kv global_head_dim qk_rope_head_dim qk_nope_head_dim v_head_dim linear_key_head_dim
        linear_value_head_dim mamba_d_head mamba_head_dim time_step_rank mamba_dt_rank hidden_size_per_layer_input""",
    16: "rotary_dim mamba_d_state mamba_chunk_size chunk_size",
    8: "mamba_n_heads mamba_num_heads",
    4: """num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads attention_heads
        num_key_value_heads num_experts num_local_experts n_routed_experts moe_num_experts linear_num_value_heads""",
    2: "num_experts_per_tok moe_k moe_topk linear_num_key_heads",
    1: "n_group topk_group first_k_dense_replace mamba_n_groups n_groups",
    0: "num_kv_shared_layers",
}
SIZES = {name: size for size, names in SETTINGS_OF_SIZE.items() for name in names.split()}
OFTEN_UNSET = ("num_key_value_heads", "head_dim", "n_routed_experts", "num_experts_per_tok", "n_group", "topk_group")
DEPTHS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers", "decoder_layers", "num_decoder_layers", "depth")


def architectures() -> list[str]:
    return sorted({name for names in KINDS.values() for name in names})


def auto_class(architecture: str) -> Any:
    return next(getattr(transformers, kind) for kind, names in KINDS.items() if architecture in names)


def shrink(config: Any) -> dict[str, Any]:
    """Returns the settings that make a configuration small, keeping two kinds of layer if it has them."""
    settings = config.to_dict()
    depths = [settings.get(name) for name in DEPTHS]
    by_layer = {k: v for k, v in settings.items() if isinstance(v, list | tuple) and len(v) in depths and len(v) > 3}
    depth = 4 if any(len(set(map(str, v))) > 1 for v in by_layer.values()) else 2
    small: dict[str, Any] = {}
    for name, value in settings.items():
        if name in config.sub_configs and isinstance(value, dict):
            small[name] = value | shrink(getattr(config, name))
        elif name in DEPTHS and isinstance(value, int):
            small[name] = depth
        elif name in by_layer:
            first = list(value[: depth - 1])
            small[name] = [*first, next((v for v in value if v not in first), value[depth - 1])]
        elif name in SIZES and (type(value) is int or value is None and name in OFTEN_UNSET):
            small[name] = SIZES[name]
        elif name.endswith(("token_id", "token_index")) and type(value) is int and value >= VOCABULARY:
            small[name] = value % 5 + 1
        elif name == "rope_parameters" and value and config.model_type.startswith(("qwen2_vl", "qwen2_5_", "paddleocr", "glm4v", "glm_ocr")):
            small[name] = value | {"mrope_section": [4, 6, 6]}
    if config.model_type == "mamba2":
        small["num_heads"] = 8
    return small


def logits(model: Any) -> torch.Tensor:
    tokens = torch.arange(10, 42)[None]
    more = {"decoder_input_ids": tokens} if getattr(model.config, "is_encoder_decoder", False) else {}
    with torch.no_grad():
        result: torch.Tensor = model.eval()(input_ids=tokens, use_cache=False, **more).logits
    return result.float()


def build(architecture: str, folder: Path, shard_size: str = "1GB", **settings: Any) -> None:
    """Saves a BF16 model, or raises if its default configuration cannot be made small."""
    config = transformers.AutoConfig.for_model(architecture)
    config = type(config)(**shrink(config) | settings)
    auto = auto_class(architecture)
    with torch.device("meta"):
        if auto.from_config(copy.deepcopy(config)).num_parameters() > 25e6:
            raise ValueError("it stays too large")
    torch.manual_seed(1)
    model = auto.from_config(config, dtype=torch.bfloat16)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() > 1:  # so that fused layers differ in range
                weight.mul_(float(1 + torch.rand(())))
    if not logits(model).isfinite().all():
        raise ValueError("its logits are not finite")
    model.save_pretrained(folder, max_shard_size=shard_size)
