"""Have a library quantise and save small weights, and then decode them itself.

Usage: python producers.py LIBRARY FOLDER

Each case is FOLDER/CASE/, as the library saves it. FOLDER/CASE.safetensors has the
values that the library gives the quantised weights; a case without it must be
refused. The status is 77 if the library is not installed.
"""

import copy
import importlib.util
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

Tensors = dict[str, torch.Tensor]


def weight(*shape: int) -> torch.Tensor:
    """Return values whose range differs from block to block."""
    spread = torch.randn(*shape[:-1], shape[-1] // 16).exp()
    return (torch.randn(*shape) * spread.repeat_interleave(16, -1) / 50).bfloat16()


def llama() -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=64,
        hidden_size=256,
        intermediate_size=384,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        architectures=["LlamaForCausalLM"],
    )
    model = LlamaForCausalLM(config).bfloat16().eval()
    for name, parameter in model.named_parameters():
        if "proj" in name:
            parameter.data = weight(*parameter.shape)
    return model


def save(case: Path, tensors: Tensors, metadata: dict[str, str] | None = None) -> None:
    case.mkdir()
    dense = {name: t.contiguous() for name, t in tensors.items()}
    save_file(dense, case / "model.safetensors", metadata)


def expect(case: Path, values: Tensors) -> None:
    dense = {name: t.detach().contiguous() for name, t in values.items()}
    save_file(dense, f"{case}.safetensors")


def with_llmcompressor(out: Path) -> None:
    from llmcompressor import oneshot
    from llmcompressor.modifiers.quantization import QuantizationModifier
    from transformers import AutoModelForCausalLM, CompressedTensorsConfig

    llama().save_pretrained(out / ".source")
    for scheme in ["FP8_DYNAMIC", "FP8_BLOCK", "NVFP4A16", "MXFP4A16", "MXFP8A16", "W4A16", "W8A16"]:
        model = AutoModelForCausalLM.from_pretrained(out / ".source")
        recipe = QuantizationModifier(targets="Linear", scheme=scheme, ignore=["lm_head"])
        oneshot(model=model, recipe=recipe)
        model.save_pretrained(out / scheme, save_compressed=True)
        if not scheme.startswith("W"):
            dense = CompressedTensorsConfig(run_compressed=False)
            model = AutoModelForCausalLM.from_pretrained(out / scheme, quantization_config=dense)
            values = model.state_dict().items()
            expect(out / scheme, {n: t for n, t in values if n.endswith("proj.weight")})


def with_modelopt(out: Path) -> None:
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint
    from modelopt.torch.quantization.qtensor import (
        FP8QTensor,
        MXFP4QTensor,
        MXFP8QTensor,
        NVFP4QTensor,
    )

    def decode(case: str, parts: Tensors, name: str, shape: torch.Size) -> Any:
        codes, scale = parts[name], parts[name + "_scale"]
        if "NVFP4" in case:
            second = parts[name + "_scale_2"]
            return NVFP4QTensor(shape, torch.float32, codes).dequantize(
                scale=scale, double_scale=second, block_sizes={-1: 16}
            )
        if "MXFP4" in case:
            return MXFP4QTensor(shape, torch.float32, codes).dequantize(
                scale=scale.reshape(-1, 1), block_sizes={-1: 32}
            )
        if "MXFP8" in case:
            return MXFP8QTensor(shape, torch.float32, codes).dequantize(scale=scale)
        fp8 = FP8QTensor(shape, torch.float32, codes)
        if "BLOCKWISE" in case:
            grid = scale.reshape(shape[0] // 128, shape[1] // 128)
            return fp8.dequantize(scale=grid, block_sizes={-1: 128, -2: 128})
        return fp8.dequantize(scale=scale.reshape(-1, 1))

    source, tokens = llama(), torch.randint(64, (1, 16))
    for case in [
        "FP8_DEFAULT",
        "FP8_PER_CHANNEL_PER_TOKEN",
        "FP8_2D_BLOCKWISE_WEIGHT_ONLY",
        "NVFP4_DEFAULT",
        "MXFP8_DEFAULT",
        "W4A8_MXFP4_FP8",
        "INT8_DEFAULT",
    ]:
        model = copy.deepcopy(source)
        config = copy.deepcopy(getattr(mtq, case + "_CFG"))
        mtq.quantize(model, config, lambda m: m(tokens))
        # Exporting runs the model once, and simulating FP4 or MX in it needs a GPU.
        for module in model.modules():
            if hasattr(module, "disable_quant"):
                module.disable_quant()
        export_hf_checkpoint(model, export_dir=out / case)
        parts = load_file(out / case / "model.safetensors")
        shapes = {n: t.shape for n, t in source.state_dict().items() if "proj" in n}
        if "INT8" not in case:
            expect(out / case, {n: decode(case, parts, n, s) for n, s in shapes.items()})


def with_torchao(out: Path) -> None:
    from torchao.prototype.mx_formats.mx_tensor import MXTensor
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
    from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict
    from torchao.quantization import Float8Tensor, Int8Tensor, PerBlock, PerRow, PerTensor

    ragged, square, stack = weight(200, 96), weight(256, 256), weight(2, 128, 64)
    tensors: dict[str, Any] = {
        "tensor.weight": Float8Tensor.from_hp(ragged, granularity=PerTensor()),
        "row.weight": Float8Tensor.from_hp(ragged, granularity=PerRow()),
        "column.weight": Float8Tensor.from_hp(square, granularity=PerRow(0)),
        "tiles.weight": Float8Tensor.from_hp(square, granularity=PerBlock((128, 128))),
        "experts.up_proj": Float8Tensor.from_hp(stack, granularity=PerRow()),
    }
    for swizzled in (False, True):
        for i, w in enumerate((ragged, square, stack)):
            for second in (None, w.abs().max().float() / 2688):
                tensors[f"nv{i}{swizzled}{second is None}.weight"] = NVFP4Tensor.to_nvfp4(
                    w, per_tensor_scale=second, is_swizzled_scales=swizzled
                )
            for j, e in enumerate((torch.float8_e4m3fn, torch.float8_e5m2, torch.float4_e2m1fn_x2)):
                tensors[f"mx{i}{swizzled}{j}.weight"] = MXTensor.to_mx(w, e, is_swizzled_scales=swizzled)
    save(out / "floats", *flatten_tensor_state_dict(tensors))
    expect(out / "floats", {n: t.dequantize(torch.float32) for n, t in tensors.items()})
    integers = {"l.weight": Int8Tensor.from_hp(square, granularity=PerRow())}
    save(out / "int8", *flatten_tensor_state_dict(integers))


def with_mlx(out: Path) -> None:
    import mlx.core as mx

    for mode in ("mxfp4", "mxfp8", "nvfp4", "affine"):
        parts, values = {}, {}
        for name, shape in {"narrow": (5, 64), "wide": (3, 192), "experts": (2, 3, 128)}.items():
            quantised = mx.quantize(mx.array(weight(*shape).float().numpy()), mode=mode)
            leaves = ("weight", "scales", "biases")
            parts.update({f"{name}.{leaf}": a for leaf, a in zip(leaves, quantised, strict=False)})
            decoded = mx.dequantize(*quantised, mode=mode, dtype=mx.float32)
            values[f"{name}.weight"] = decoded
        (out / mode).mkdir()
        mx.save_safetensors(str(out / mode / "model.safetensors"), parts)
        if mode != "affine":
            mx.save_safetensors(str(out / f"{mode}.safetensors"), values)


def with_comfy_kitchen(out: Path) -> None:
    from comfy_kitchen.backends.eager import quantization as eager

    parts, values = {}, {}
    for name, w in {"ragged": weight(208, 96), "square": weight(256, 256)}.items():
        second = w.abs().max().float() / 2688
        codes, scales = eager.quantize_nvfp4(w, second)
        values[f"nvfp4.{name}.weight"] = eager.dequantize_nvfp4(codes, second, scales, torch.float32)
        stored = {"nvfp4": {"weight": codes, "weight_scale": scales, "weight_scale_2": second}}
        codes, scales = eager.quantize_mxfp8(w)
        values[f"mxfp8.{name}.weight"] = eager.dequantize_mxfp8(codes, scales, torch.float32)
        stored["mxfp8"] = {"weight": codes, "weight_scale": scales}
        for kind, leaves in stored.items():
            marker = json.dumps({"format": kind}).encode()
            leaves["comfy_quant"] = torch.tensor(list(marker), dtype=torch.uint8)
            parts.update({f"{kind}.{name}.{leaf}": t for leaf, t in leaves.items()})
    save(out / "floats", parts)
    expect(out / "floats", values)


def with_quanto(out: Path) -> None:
    from optimum import quanto

    for kind in ("qfloat8_e4m3fn", "qfloat8_e5m2", "qint8", "qint4"):
        model: Any = torch.nn.Sequential(torch.nn.Linear(128, 24))
        quanto.quantize(model, weights=kind)
        quanto.freeze(model)
        save(out / kind, model.state_dict())
        if "float" in kind:
            expect(out / kind, {"0.weight": model[0].weight.dequantize()})


def with_bitsandbytes(out: Path) -> None:
    from bitsandbytes.functional import quantize_4bit

    for kind, storage in {"nf4": torch.uint8, "fp4": torch.bfloat16}.items():
        codes, state = quantize_4bit(weight(8, 64), quant_type=kind, quant_storage=storage)
        rest = {f"l.weight.{leaf}": t for leaf, t in state.as_dict(packed=True).items()}
        save(out / kind, {"l.weight": codes, **rest})


PRODUCERS: dict[str, Callable[[Path], None]] = {
    "llmcompressor": with_llmcompressor,
    "modelopt": with_modelopt,
    "torchao": with_torchao,
    "mlx": with_mlx,
    "comfy_kitchen": with_comfy_kitchen,
    "optimum": with_quanto,
    "bitsandbytes": with_bitsandbytes,
}

if __name__ == "__main__":
    if importlib.util.find_spec(sys.argv[1]) is None:
        sys.exit(77)
    torch.manual_seed(1)
    PRODUCERS[sys.argv[1]](Path(sys.argv[2]))
