"""Asks vLLM which scheme it would give each layer of the models that lowp has written.

usage: vllm_schemes.py FOLDER

vLLM's own code reads each configuration, matches the layers and picks the schemes. The
schemes themselves look for a GPU's kernels, so each is replaced by a record of its name.
"""

import importlib
import json
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import safetensors
from vllm.model_executor.layers import quantization
from vllm.model_executor.layers.fused_moe import RoutedExperts
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

FUSED = {"qkv_proj": ["q_proj", "k_proj", "v_proj"], "gate_up_proj": ["gate_proj", "up_proj"]}
# A word that the scheme's name must have, by the types of the codes and of the scales.
WORDS = {("U8", "F8_E4M3"): "nvfp4|4fp4", ("U8", "U8"): "mxfp4", ("F8_E4M3", "U8"): "mxfp8", ("F8_E4M3", "F32"): "(?<!mx)fp8"}
SCHEME = re.compile(r"CompressedTensorsW\d|.*MoEMethod$|.*FusedMoE$|(Fp8|Unquantized)LinearMethod$")


def stand_in_for_kernels() -> None:
    root = quantization.__name__
    experts = importlib.import_module(f"{root}.compressed_tensors.compressed_tensors_moe")
    names = [f"{experts.__name__}.{m.name}" for m in pkgutil.iter_modules(experts.__path__) if re.search("fp[48]$|moe$", m.name)]
    for name in [*names, *(f"{root}.{m}" for m in ("compressed_tensors.compressed_tensors", "fp8", "modelopt", "mxfp4"))]:
        for member, scheme in vars(importlib.import_module(name)).items():
            if isinstance(scheme, type) and SCHEME.match(member):
                mock.patch.object(scheme, "__init__", return_value=None).start()
    mock.patch(f"{root}.modelopt.ModelOptLinearMethod", lambda spec, *_: spec).start()
    mock.patch(f"{root}.compressed_tensors.compressed_tensors.CompressedTensorsConfig._check_scheme_supported", return_value=True).start()


def read_config(model: dict[str, Any]) -> Any:
    settings = model["quantization_config"]
    method = settings["quant_method"]
    for name in ("modelopt", "modelopt_fp4", "modelopt_mxfp8", "gpt_oss_mxfp4"):
        method = quantization.get_quantization_config(name).override_quantization_method(settings, None, mock.Mock(model_type=model["model_type"])) or method
    config = quantization.get_quantization_config(method).from_config(settings)
    config.packed_modules_mapping = FUSED
    return config


def layers(folder: Path) -> dict[str, str]:
    """Returns each of vLLM's layers, and the word that its scheme must have."""
    types: dict[str, str] = {}
    for shard in folder.glob("*.safetensors"):
        with safetensors.safe_open(shard, "pt") as file:
            types |= {name: file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118 - it is no dict
    found = {"lm_head": "unquantized|none"}
    for name, codes in types.items():
        if match := re.fullmatch(r"(.*(?:_proj|\.w\d|\.gate|fc\d|lm_head))(\.weight|\.weight_packed|_blocks)", name):
            module = match[1]
            scales = types.get(f"{module}.weight_scale") or types.get(f"{module}.weight_scale_inv") or types.get(f"{module}_scales")
            module = re.sub(r"(?<=\.experts)\..*", "", module)
            for fused, parts in FUSED.items():
                module = re.sub(rf"\.({'|'.join(parts)})$", f".{fused}", module)
            found[module] = WORDS[codes, scales] if scales else "unquantized|none"
    return found


def scheme_of(config: Any, name: str, mixtral: bool) -> str:
    kind = RoutedExperts if name.endswith(".experts") else ParallelLMHead if name.endswith("lm_head") else LinearBase
    layer = object.__new__(kind)
    gate, up, down = ("w1", "w3", "w2") if mixtral else ("gate_proj", "up_proj", "down_proj")
    vars(layer).update(moe_config=None, ckpt_gate_proj_name=gate, ckpt_up_proj_name=up, ckpt_down_proj_name=down)
    method = config.get_quant_method(layer, name)
    if type(method).__name__ == "QuantSpec":  # ModelOpt's, which must not wait for a stored scale of activations
        scale = method.activation and (method.activation.scale2 or method.activation.scale)
        assert not (scale and scale.static), f"{name} needs an input_scale"
        return {"W4A16_NVFP4": "nvfp4", "MXFP8": "mxfp8", "FP8_PER_CHANNEL_PER_TOKEN": "fp8"}[config.quant_method]
    return type(vars(layer).get("scheme", method)).__name__


def main() -> int:
    stand_in_for_kernels()
    results = []
    for path in sorted(Path(sys.argv[1]).glob("*/*/q?/config.json")):
        model = json.loads(path.read_text())
        try:
            config, schemes = read_config(model), set()
            for name, word in layers(path.parent).items():
                schemes.add(scheme := scheme_of(config, name, model["model_type"] == "mixtral"))
                assert re.search(word, scheme.lower()), f"{name} gets {scheme}"
            outcome, right = " ".join(sorted(s for s in schemes if not re.search("Unquantized|None", s))), True
        except Exception as error:  # noqa: BLE001 - it can fail in any way
            outcome, right = repr(error), False
        print("ok  " if right else "FAIL", path.parent.relative_to(sys.argv[1]), "::", outcome[:300], flush=True)
        results.append(right)
    print(f"{results.count(False)} of {len(results)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
