"""Writes products as MMA-Sim computes them, for the chip tests: simulate.py FOLDER.

It needs PyTorch and the mmasim package, and no GPU. The folder is laid out as README.md says.
It also prints MMA-Sim's speed on each case.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import torch
from mmasim import amd, nv_ptx

SIDE = 32
TORCH_TYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "e4m3fnuz": torch.float8_e4m3fnuz,
    "e5m2fnuz": torch.float8_e5m2fnuz,
    "e8m0": torch.float8_e8m0fnu,
}
NARROW_BITS = {"e3m2": 6, "e2m3": 6, "e2m1": 4}
# The range of an operand's exponents. The later ones reach subnormals, overflow and NaN.
SPREADS = {"near": (-2, 2), "wide": (-16, 8), "tiny": (-75, -55), "any": (-140, 130)}


@dataclass
class Case:
    """An instruction of MMA-Sim's, and the chip of lowp's that must agree with it."""

    chip: str
    instruction: nv_ptx.MMA
    a: str
    b: str
    scale: str = ""
    block: int = 0


def nvidia_cases() -> Iterator[Case]:
    """Yields each NVIDIA instruction that sums in float32."""
    yield Case("v100", nv_ptx.MMA("Volta", "m8n8k4.f32.f16.f16.f32"), "f16", "f16")
    yield Case("turing", nv_ptx.MMA("Turing", "m16n8k8.f32.f16.f16.f32"), "f16", "f16")
    generations = {
        "a100": "Ampere",
        "ada": "Ada Lovelace",
        "h100-mma": "Hopper",
        "b200-mma": "Blackwell",
        "rtx-blackwell": "RTX Blackwell",
    }
    for ours, theirs, k in [("f16", "f16", 16), ("bf16", "bf16", 16), ("f32", "tf32", 8)]:
        for chip, arch in generations.items():
            yield Case(chip, nv_ptx.MMA(arch, f"m16n8k{k}.f32.{theirs}.{theirs}.f32"), ours, ours)
        kind = "tf32" if k == 8 else "f16"
        yield Case("h100", nv_ptx.WGMMA("Hopper", f"m64n8k{k}.f32.{theirs}.{theirs}"), ours, ours)
        yield Case("b200", nv_ptx.TCGen05MMA("Blackwell", f"m64n8k{k}.kind::{kind}.f32.{theirs}.{theirs}"), ours, ours)
    for a, b in product(["e4m3", "e5m2"], repeat=2):
        yield Case("ada", nv_ptx.MMA("Ada Lovelace", f"m16n8k32.f32.{a}.{b}.f32"), a, b)
        yield Case("h100", nv_ptx.WGMMA("Hopper", f"m64n8k32.f32.{a}.{b}"), a, b)
    for a, b in product(["e4m3", "e5m2", *NARROW_BITS], repeat=2):
        yield Case("b200", nv_ptx.TCGen05MMA("Blackwell", f"m64n8k32.kind::f8f6f4.f32.{a}.{b}"), a, b)
        yield Case("rtx-blackwell", nv_ptx.MMA("RTX Blackwell", f"m16n8k32.kind::f8f6f4.f32.{a}.{b}.f32"), a, b)
        yield from block_scaled("-mxf8f6f4", "k32.kind::mxf8f6f4", (a, b), "e8m0", 32)
    for scale, block in [("e8m0", 32), ("e8m0", 16), ("e4m3", 16)]:
        yield from block_scaled("", "k64.kind::mxf4nvf4", ("e2m1", "e2m1"), scale, block)


def block_scaled(suffix: str, kind: str, types: tuple[str, str], scale: str, block: int) -> Iterator[Case]:
    """Yields a block-scaled instruction on both Blackwell chips."""
    a, b = types
    middle = f"{kind}.block{block}.f32.{a}.{b}"
    yield Case(
        "b200" + suffix, nv_ptx.TCGen05MMABlockScale("Blackwell", f"m128n8{middle}.u{scale}"), a, b, scale, block
    )
    yield Case(
        "rtx-blackwell" + suffix,
        nv_ptx.MMABlockScale("RTX Blackwell", f"m16n8{middle}.f32.u{scale}"),
        a,
        b,
        scale,
        block,
    )


def amd_cases() -> Iterator[Case]:
    """Yields each kind of AMD instruction that sums in float32."""
    for chip, arch, suffix, ours in [
        ("mi100", "CDNA1", "16x16x16f16", "f16"),
        ("mi100", "CDNA1", "16x16x8bf16", "bf16"),
        ("mi100", "CDNA1", "16x16x4f32", "f32"),
        ("mi200", "CDNA2", "16x16x16f16", "f16"),
        ("mi200", "CDNA2", "16x16x16bf16_1k", "bf16"),
        ("mi200", "CDNA2", "16x16x4f32", "f32"),
        ("mi200-pairs", "CDNA2", "16x16x8bf16", "bf16"),
        ("mi300", "CDNA3", "16x16x16_f16", "f16"),
        ("mi300", "CDNA3", "16x16x16_bf16", "bf16"),
        ("mi300", "CDNA3", "16x16x8_xf32", "f32"),
        ("mi300-f32", "CDNA3", "16x16x4_f32", "f32"),
        ("mi300-k4", "CDNA3", "16x16x4_4b_f16", "f16"),
        ("mi300-k4", "CDNA3", "16x16x4_4b_bf16", "bf16"),
    ]:
        yield Case(chip, amd.MFMA(arch, "f32_" + suffix), ours, ours)
    names = {"fp8": "e4m3fnuz", "bf8": "e5m2fnuz"}
    for a, b in product(names, repeat=2):
        yield Case("mi300", amd.MFMA("CDNA3", f"f32_16x16x32_{a}_{b}"), names[a], names[b])


def draw(name: str, cols: int, spread: str) -> torch.Tensor:
    """Returns SIDE rows of a type, a tenth of them zero. FP6 and FP4 are any codes, one to a byte."""
    if name in NARROW_BITS:
        return torch.randint(1 << NARROW_BITS[name], (SIDE, cols), dtype=torch.uint8)
    low, high = SPREADS[spread]
    dtype = TORCH_TYPES[name]
    if name == "e8m0":
        return (127 + torch.randint(low, high, (SIDE, cols))).clamp(0, 255).to(torch.uint8).view(dtype)
    limits = torch.finfo(dtype)
    x = torch.randn(SIDE, cols, dtype=torch.float64) * torch.exp2(torch.randint(low, high, (SIDE, cols)).double())
    if spread == "tiny" and limits.max < 1e30:
        x = x * 2.0**60 * limits.tiny
    x = x.clamp(-limits.max, limits.max) * (torch.rand(SIDE, cols) > 0.1)
    if spread == "any":
        x[0, 0], x[1, 1], x[2, 0] = torch.inf, -torch.inf, torch.nan
    return x.float().to(dtype)


def as_instruction_takes(codes: torch.Tensor, name: str, k: int) -> torch.Tensor:
    """Packs FP4 in pairs for the instructions of 64 products, and puts it in bits 2 to 5 for the others."""
    if name != "e2m1":
        return codes
    return codes[:, 0::2] << 4 | codes[:, 1::2] if k == 64 else codes << 2


def simulate(case: Case, spread: str) -> tuple[dict[str, torch.Tensor], float]:
    """Returns the files of a chain of three instructions, and its products per second."""
    step = case.instruction.k
    files = {"a": draw(case.a, 3 * step, spread), "b": draw(case.b, 3 * step, spread), "c": draw("f32", SIDE, spread)}
    if spread == "tiny":
        files["c"] *= 2.0**-65
    if case.scale:
        files["sa"], files["sb"] = (draw(case.scale, 3 * step // case.block, spread) for _ in range(2))
    d, start = files["c"], time.process_time()
    for i in range(3):
        a, b = (as_instruction_takes(files[x].chunk(3, 1)[i], name, step) for x, name in [("a", case.a), ("b", case.b)])
        scales = [files["sa"].chunk(3, 1)[i], files["sb"].chunk(3, 1)[i].T] if case.scale else []
        d = case.instruction(a, b.T, d, *scales)
    return files | {"d": d}, SIDE * SIDE * 3 * step / (time.process_time() - start)


def main() -> None:
    """Writes every case under every spread."""
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(1)
    torch.set_num_threads(1)
    lines = ["name\tchip\ta\tb\tm\tn\tk\tpromote\tscale\tblock"]
    for i, case in enumerate([*nvidia_cases(), *amd_cases()]):
        rates = []
        for spread in SPREADS:
            name = f"{i}_{case.chip}_{case.a}_{case.b}_{spread}"
            files, rate = simulate(case, spread)
            rates.append(rate)
            for letter, tensor in files.items():
                if {"a": case.a, "b": case.b}.get(letter) == "e2m1":
                    tensor = tensor[:, 0::2] | tensor[:, 1::2] << 4
                (folder / f"{name}.{letter}.bin").write_bytes(tensor.contiguous().view(torch.uint8).numpy().tobytes())
            lines.append(
                "\t".join(
                    map(
                        str,
                        [
                            name,
                            case.chip,
                            case.a,
                            case.b,
                            SIDE,
                            SIDE,
                            3 * case.instruction.k,
                            0,
                            case.scale,
                            case.block,
                        ],
                    )
                )
            )
        print(f"{case.chip} {case.a} {case.b} {case.scale}: {2e-6 * max(rates):.1f} MFLOP/s")
    (folder / "cases.tsv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
