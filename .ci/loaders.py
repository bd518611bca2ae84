"""Loads what lowp writes in transformers, and compares it with what lowp itself decodes.

usage: loaders.py LOWP WORK_FOLDER [all | ARCHITECTURE...]

With no architectures it runs the fixed cases. With some, or all, it tries each
in three conventions, and each must load or be refused.
"""

import contextlib
import io
import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import tiny_models
import torch
import transformers

CT = " --convention compressed-tensors"
NVFP4 = "--to nvfp4" + CT
MXFP4 = "--to mxfp4" + CT
MXFP8 = "--to mxfp8" + CT
FP8_TENSOR = "--to scaled-e4m3 --block tensor" + CT
FP8_ROW = "--to scaled-e4m3 --block row" + CT
FP8_TILES = "--to scaled-e4m3" + CT
FP8_GROUPS = "--to scaled-e4m3 --block 1x32" + CT
DEEPSEEK = "--to scaled-e4m3 --convention deepseek"
GPT_OSS = "--to mxfp4 --convention gpt-oss"
MODELOPT = [f"--to {name} --convention modelopt" for name in ("nvfp4", "mxfp8", "scaled-e4m3 --block row")]
FORMATS = [NVFP4, MXFP4, MXFP8, FP8_TENSOR, FP8_ROW, FP8_TILES, DEEPSEEK]
DYNAMIC = " --dynamic-activations"
MIXED = NVFP4 + " --search --override *.self_attn.*=scaled-e4m3/row"

# For each model: its architecture, its settings, and the flags to try. Those that map to
# words must be refused with them. "A | B" is a second pass over the output of the first.
CASES: dict[str, tuple[str, dict[str, Any], dict[str, str]]] = {
    "llama": (
        "llama",
        {"tie_word_embeddings": False, "shard_size": "300KB"},
        dict.fromkeys([*FORMATS, *MODELOPT, MIXED, FP8_ROW + DYNAMIC, FP8_TILES + DYNAMIC, MXFP8 + DYNAMIC], "")
        | dict.fromkeys([MXFP4 + " --override lm_head=mxfp8", f"{NVFP4} --include *.mlp.* | {FP8_ROW} --include *.self_attn.*"], "")
        | {GPT_OSS: "only for gpt_oss", FP8_GROUPS: "no scheme", NVFP4 + " --exclude *k_proj": "fuse"},
    ),
    "tied": ("qwen3", {"tie_word_embeddings": True}, dict.fromkeys([*FORMATS, NVFP4 + " --include *"], "")),
    "ragged": ("llama", {"intermediate_size": 208}, dict.fromkeys([MXFP4, FP8_TILES, DEEPSEEK], "")),
    "moe": ("qwen3_moe", {}, dict.fromkeys([*FORMATS, *MODELOPT[:2], MIXED], "") | {MXFP8: "experts", FP8_TILES: "experts"}),
    "mixtral": ("mixtral", {}, dict.fromkeys([NVFP4, FP8_ROW, DEEPSEEK, FP8_ROW + " --exclude *.experts"], "")),
    "gpt-oss": ("gpt_oss", {"intermediate_size": 128}, dict.fromkeys(FORMATS, "fused") | {GPT_OSS: "", NVFP4 + " --exclude *.experts": ""}),
    "gpt2": ("gpt2", {}, dict.fromkeys(FORMATS, "Conv1D") | {GPT_OSS: "only for gpt_oss"}),
    "vision": ("gemma3", {}, dict.fromkeys([NVFP4, MIXED, DEEPSEEK], "")),
}


class Refused(Exception):
    pass


def run(*args: str | Path) -> dict[str, Any]:
    done = subprocess.run([sys.argv[1], *args, "--json"], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Refused(done.stderr.strip())
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def load(architecture: str, folder: Path) -> Any:
    model, info = tiny_models.auto_class(architecture).from_pretrained(folder, dtype=torch.bfloat16, output_loading_info=True)
    if faults := {kind: sorted(keys)[:3] for kind, keys in info.items() if keys}:
        raise AssertionError(faults)
    return model


def distance(got: torch.Tensor, want: torch.Tensor) -> float:
    return float((got.float() - want.float()).norm() / want.float().norm().clamp(min=1e-30))


def check(architecture: str, source: Path, flags: str, out: Path) -> str:
    """Quantises a model, and raises unless transformers then has the weights and logits that lowp means."""
    original = source
    for i, one_pass in enumerate(flags.split("|")):
        run("quantize", source, *one_pass.split(), "-o", out / f"q{i}")
        source = out / f"q{i}"
    if "modelopt" in flags:
        return "written for vLLM alone"
    run("dequantize", source, "--to", "bf16", "-o", out / "plain")
    model, plain = load(architecture, source), load(architecture, out / "plain")
    error = distance(tiny_models.logits(model), tiny_models.logits(plain))
    weights, before = model.state_dict(), load(architecture, original).state_dict()  # the first forward pass decompresses them
    for name, want in plain.state_dict().items():
        assert distance(weights[name], want) < 2**-7, f"{name} is loaded with other values"
        assert distance(want, before[name]) < 0.2, f"{name} is far from the original"
    assert error < (0.1 if DYNAMIC in flags else 0.05), f"the logits differ by {error:.3f}"
    return f"logits differ by {error:.4f}"


def attempt(name: str, architecture: str, flags: str, refusal: str | None) -> bool:
    """Prints the outcome of a case. A refusal of None allows any, and "" none."""
    work = Path(sys.argv[2])
    out = work / "out" / name / "".join(c if c.isalnum() else "_" for c in flags)
    shutil.rmtree(out, ignore_errors=True)
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # progress bars
            outcome, right = check(architecture, work / name, flags, out), not refusal
    except Refused as error:
        outcome, right = f"refused: {error}", refusal is None or refusal != "" and refusal in str(error)
    except Exception as error:  # noqa: BLE001 - a loader can fail in any way
        outcome, right = repr(error), False
    print("ok  " if right else "FAIL", name, flags, "::", outcome[:300], flush=True)
    return right


def main() -> int:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    work, chosen, results = Path(sys.argv[2]), sys.argv[3:], []
    for name, (architecture, settings, cases) in ({} if chosen else CASES).items():
        tiny_models.build(architecture, work / name, **settings)
        results += [attempt(name, architecture, flags, refusal) for flags, refusal in cases.items()]
    for name in tiny_models.architectures() if chosen == ["all"] else chosen:
        try:
            if not (work / name).exists():
                tiny_models.build(name, work / name)
            load(name, work / name)
        except Exception as error:  # noqa: BLE001
            print("skip", name, ":: no tiny model:", repr(error)[:100], flush=True)
            continue
        results += [attempt(name, name, flags, None) for flags in (NVFP4, FP8_ROW, DEEPSEEK)]
    print(f"{results.count(False)} of {len(results)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
