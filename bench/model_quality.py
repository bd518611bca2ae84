"""Quantise a language model with lowp and with llm-compressor, and measure each result. See docs/models.md.

Usage: python model_quality.py LOWP MODEL_FOLDER TEXT_FILE WORK_FOLDER [CASE_PREFIX ...]

Prints TSV: case, CPU seconds, peak resident MiB, KL divergence from the original, perplexity.
It needs transformers and llmcompressor. A case that is already in the work folder is not made again.
"""

import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

WINDOW, WINDOWS = 512, 8
CT = "--convention compressed-tensors"
NATIVE = "--exclude *embed_tokens,lm_head"

LOWP = {
    "nvfp4": f"--to nvfp4 {CT}",
    "mxfp4": f"--to mxfp4 {CT}",
    "mxfp8": f"--to mxfp8 {CT}",
    "fp8-row": f"--to scaled-e4m3 --block row {CT}",
    "mxfp6": f"--to mxfp6-e2m3 {NATIVE}",
}

# llm-compressor's recipes that need no data: a scheme, and the observer that picks its scales.
PEER = {
    "nvfp4 minmax": ("NVFP4A16", "memoryless_minmax"),
    "nvfp4 mse": ("NVFP4A16", "memoryless_mse"),
    "nvfp4 expanded-mse": ("NVFP4A16", "nvfp4_expanded_mse"),
    "mxfp4 minmax": ("MXFP4A16", "memoryless_minmax"),
    "mxfp4 expanded-mse": ("MXFP4A16", "nvfp4_expanded_mse"),
    "mxfp8 minmax": ("MXFP8A16", "memoryless_minmax"),
    "mxfp8 expanded-mse": ("MXFP8A16", "nvfp4_expanded_mse"),
    "fp8-row minmax": ("FP8_DYNAMIC", "memoryless_minmax"),
    "fp8-row mse": ("FP8_DYNAMIC", "memoryless_mse"),
}
PEER_PROGRAM = """
import sys
from compressed_tensors.quantization import preset_name_to_scheme
from llmcompressor import model_free_ptq
model, out, name, observer = sys.argv[1:]
scheme = preset_name_to_scheme(name, ["Linear"])
scheme.weights.observer = observer
model_free_ptq(model, out, scheme=scheme, ignore=["lm_head", "re:.*embed_tokens"], max_workers=1, device="cpu")
"""

# A child's peak memory starts at its parent's, so a small process stands between.
TIMER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([round(used.ru_utime + used.ru_stime, 2), used.ru_maxrss // 1024])
"""


def commands(lowp: str, model: str, work: Path) -> dict[str, list[str]]:
    found = {}
    for name, flags in LOWP.items():
        for case, more in ((f"lowp {name} plain", []), (f"lowp {name} search", ["--search"])):
            found[case] = [lowp, "quantize", model, *flags.split(), *more, "-o", str(work / case)]
    for name, recipe in PEER.items():
        case = f"llm-compressor {name}"
        found[case] = [sys.executable, "-c", PEER_PROGRAM, model, str(work / case), *recipe]
    return found


def make(command: list[str], record: Path) -> list[float]:
    if not record.exists():
        done = subprocess.run([sys.executable, "-S", "-c", TIMER, *command], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr)
        record.write_text(done.stdout)
    used: list[float] = json.loads(record.read_text())
    return used


class Judge:
    """Runs weights in float32 on the start of a text, so that only their own errors count."""

    def __init__(self, folder: str, text: str) -> None:
        import transformers

        tokens = transformers.AutoTokenizer.from_pretrained(folder)(text[: 10 * WINDOW * WINDOWS], return_tensors="pt").input_ids
        self.windows = tokens[0, : WINDOW * WINDOWS].view(WINDOWS, WINDOW)
        self.model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32").requires_grad_(False)
        self.original = [self.predict(window) for window in self.windows]

    def predict(self, window: Any) -> Any:
        return self.model(window[None], use_cache=False).logits[0, :-1].log_softmax(-1)

    def measure(self, weights: Path | None) -> str:
        import safetensors.torch

        if weights:
            assert not self.model.load_state_dict(safetensors.torch.load_file(weights), strict=False).unexpected_keys
        kl, loss = 0.0, 0.0
        for window, want in zip(self.windows, self.original, strict=True):
            got = self.predict(window) if weights else want
            kl += float((want.exp() * (want - got)).sum(-1).mean()) / WINDOWS
            loss -= float(got.gather(-1, window[1:, None]).mean()) / WINDOWS
        return f"{kl:.4f}\t{math.exp(loss):.2f}"


def main(lowp: str, model: str, text: str, work_folder: str, *prefixes: str) -> None:
    work = Path(work_folder)
    work.mkdir(exist_ok=True)
    cases = {case: command for case, command in commands(lowp, model, work).items() if case.startswith(prefixes or "")}
    used = {case: make(command, work / f"{case}.json") for case, command in cases.items()}
    judge, plain = Judge(model, Path(text).read_text()), work / "plain.safetensors"
    print("original", "", "", judge.measure(None), sep="\t", flush=True)
    for case in cases:
        subprocess.run([lowp, "dequantize", work / case, "-o", plain], check=True, capture_output=True)
        print(case, *used[case], judge.measure(plain), sep="\t", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
