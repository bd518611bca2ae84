"""Runs real kernels on probe cases, and requires every bit of each golden: probe_kernels.py FOLDER [--cpu].

It needs lowp on the PATH, a Hopper GPU, PyTorch and Triton. It prints a line for each case, leaves the cases in
FOLDER, and exits with 1 unless all pass. With --cpu, float32 products on the CPU stand in for the kernels, which
tests this script.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

ON_CPU = "--cpu" in sys.argv
DEVICE = "cpu" if ON_CPU else "cuda"
DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "i8": torch.int8,
    "i32": torch.int32,
}
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


class Case:
    """Holds a case's files as tensors. B is N×K, and FP4 and E8M0 are bytes."""

    def __init__(self, folder: Path) -> None:
        manifest = json.loads((folder / "manifest.json").read_text())
        self.parameters = manifest["parameters"]
        self.files: dict[str, torch.Tensor] = {}
        for f in manifest["files"]:
            data = torch.frombuffer(bytearray((folder / f["name"]).read_bytes()), dtype=torch.uint8)
            shape = [f["batch"], f["rows"], -1] if "batch" in f else [f["rows"], -1]
            self.files[f["name"][:-4]] = data.view(DTYPES.get(f["type"], torch.uint8)).view(shape).to(DEVICE)
        self.a, self.b, self.out = self.files["a"], self.files["b"], self.files["golden"].dtype

    def values(self, name: str) -> torch.Tensor:
        """Returns A or B in float32, with its scales."""
        x = self.files[name]
        if x.dtype == torch.uint8:
            table = torch.tensor(E2M1 + [-v for v in E2M1], device=DEVICE)
            x = table[torch.stack([x & 15, x >> 4], -1).flatten(-2).long()]
        x, scales = x.float(), self.files.get(f"{name}_scales")
        if scales is None:
            return x
        if scales.dtype == torch.uint8:
            scales = torch.exp2(scales.float() - 127)
        for axis in -2, -1:
            scales = scales.float().repeat_interleave(x.shape[axis] // scales.shape[axis], axis)
        return x * scales


def in_float32(c: Case) -> torch.Tensor:
    """Decodes the operands, and multiplies them in float32."""
    a, b, p = c.values("a"), c.values("b"), c.parameters
    if b.dim() == 3:
        d = torch.cat([rows @ own.T for rows, own in zip(a.split(p["groups"]["counts"]), b, strict=True)])
    else:
        d = a @ b.T
    d = p["alpha"] * d
    if "c" in c.files:
        d += p["beta"] * c.files["c"].float()
    return (d + c.files["bias"].float() if "bias" in c.files else d).to(c.out)


def mm(c: Case) -> torch.Tensor:
    """Runs cuBLAS."""
    return c.a @ c.b.T if c.a.dtype == c.out else torch.mm(c.a, c.b.T, out_dtype=c.out)


def tf32(c: Case) -> torch.Tensor:
    """Runs cuBLAS on the TF32 unit."""
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        return mm(c)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def addmm(c: Case) -> torch.Tensor:
    """Runs cuBLAS with alpha, beta and C."""
    return torch.addmm(c.files["c"], c.a, c.b.T, alpha=c.parameters["alpha"], beta=c.parameters["beta"])


def linear(c: Case) -> torch.Tensor:
    """Runs cuBLASLt with a bias."""
    return torch.nn.functional.linear(c.a, c.b, c.files["bias"][0])


def scaled_mm(c: Case, fast: bool = False) -> torch.Tensor:
    """Runs cuBLASLt on FP8, with a scale for each tensor, row or tile."""
    one = torch.ones(1, 1, device=DEVICE)
    sa, sb = c.files.get("a_scales", one), c.files.get("b_scales", one)
    if sa.shape[1] > 1:
        sa = sa.T.contiguous().T
    return torch._scaled_mm(c.a, c.b.T, sa, sb.T, out_dtype=c.out, use_fast_accum=fast)


def fast_scaled_mm(c: Case) -> torch.Tensor:
    """Runs cuBLASLt on FP8 with no promotion."""
    return scaled_mm(c, fast=True)


def int_mm(c: Case) -> torch.Tensor:
    """Runs cuBLASLt on INT8."""
    return torch._int_mm(c.a, c.b.T)


def grouped_mm(c: Case) -> torch.Tensor:
    """Runs PyTorch's grouped product."""
    return torch._grouped_mm(c.a, c.b.mT, c.files["group_ends"][0])


def on_triton(c: Case) -> torch.Tensor:
    """Runs the Triton kernel, with no scales, float32 tiles or MX blocks."""
    from probe_triton import matmul  # only here, so that the rest runs without Triton

    m, n, k = (c.parameters[side] for side in "mnk")
    d, bm = torch.empty(m, n, device=DEVICE), min(m, 128)
    sa, sb = c.files.get("a_scales", d), c.files.get("b_scales", d)
    scaling = 0 if sa is d else 1 if sa.dtype == torch.float32 else 2
    element, pack = ("e2m1", 2) if c.a.dtype == torch.uint8 else ("e4m3", 1)
    launch = matmul[m // bm, n // 128]
    launch(c.a, c.b, d, sa, sb, n, k, bm, scaling, element, pack, num_warps=4 if bm < 128 else 8, num_stages=2)
    return d


def shape(m: int, n: int, k: int) -> str:
    """Returns the flags of a shape, which is smaller on the CPU."""
    return f"-m {min(m, 32)} -n 128 -k {min(k, 256)}" if ON_CPU else f"-m {m} -n {n} -k {k}"


LARGE, SKINNY, DEEP, RAGGED = shape(1024, 1024, 4096), shape(16, 4096, 2048), shape(32, 32, 8192), shape(133, 77, 1000)
FP8, GROUPS = "--fill probe:14", "--group-counts 16,0,112,48 -n 256 -k 512"
TILES = f"--type scaled-e4m3 --a-block 1x128 --b-block 128x128 {FP8}"
ROWS = f"--type scaled-e4m3 --a-block row --b-block row {FP8}"
TENSORS = f"--type scaled-e4m3 --a-block tensor --b-block tensor {FP8}"

Kernel = Callable[[Case], torch.Tensor]

# Each family runs in a process of its own, since a fault on the GPU spoils all later calls.
FAMILIES: dict[str, list[tuple[Kernel, str]]] = {
    "cublas": [
        *((mm, f"{s} --type {t}") for s in (LARGE, SKINNY, DEEP, RAGGED) for t in ("bf16", "f16")),
        *((mm, f"{s} --type {t} --out-type {t}") for s in (LARGE, DEEP) for t in ("bf16", "f16", "f32")),
        (tf32, f"{LARGE} --type f32"),
        (addmm, f"{LARGE} --type bf16 --out-type bf16 --alpha 1.5 --beta -2"),
        (in_float32, f"{LARGE} --type mxfp4"),
    ],
    "cublaslt": [
        (linear, f"{LARGE} --type bf16 --out-type bf16 --bias --bias-type bf16"),
        *((run, f"{s} --type e4m3 {FP8}") for s in (LARGE, SKINNY) for run in (scaled_mm, fast_scaled_mm)),
        (fast_scaled_mm, f"{LARGE} --a-type e4m3 --b-type e5m2 {FP8}"),
        *((run, f"{LARGE} {s} --out-type bf16") for s in (TENSORS, ROWS) for run in (scaled_mm, fast_scaled_mm)),
        *((scaled_mm, f"{LARGE} {s}") for s in (ROWS, TILES)),
        (int_mm, f"{LARGE} --type i8 --out-type i32"),
    ],
    "grouped": [(grouped_mm, f"{GROUPS} --type bf16 --out-type bf16")],
    "triton": [(on_triton, f"{s} --type {t}") for s in (LARGE, SKINNY) for t in ("bf16", f"e4m3 {FP8}")],
    "triton-tiles": [(on_triton, f"{LARGE} {TILES}")],
    "triton-mxfp8": [(on_triton, f"{LARGE} --type mxfp8")],
    "triton-mxfp4": [(on_triton, f"{LARGE} --type mxfp4")],
}

# The cases of lowp's own kernels, with their accumulations.
OWN = [
    *(("fast", f"{s} --type {t}") for s in (LARGE, SKINNY, RAGGED) for t in ("bf16", "e4m3", "mxfp8", "mxfp4", "nvfp4")),
    *(("fast", f"{s} --a-type bf16 --b-type {t}") for s in (LARGE, SKINNY) for t in ("mxfp4", "nvfp4", "scaled-e4m3")),
    ("fast", f"{LARGE} --type f16 --out-type bf16 --alpha 0.5 --beta 2 --bias"),
    ("fast", f"{GROUPS} --group-align 16 --a-type bf16 --b-type mxfp4 --poison"),
    *(("fastest", f"{LARGE} {t}") for t in (f"--type e4m3 {FP8}", ROWS, TILES)),
]


def lowp(*words: str | Path) -> str:
    """Runs lowp and returns its report. A wrong result is no error."""
    done = subprocess.run(["lowp", *map(str, words)], capture_output=True, text=True, check=False)
    if done.returncode > 1:
        raise RuntimeError(done.stderr.strip())
    return done.stdout


def try_case(folder: Path, label: str, flags: str, run: Callable[[Path], object]) -> bool:
    """Writes a case, has run put got.bin in it, prints the outcome, and returns whether it has every bit."""
    try:
        lowp("golden", "matmul", "--trans-b", "--fill", "probe", *flags.split(), "-o", folder)
        run(folder)
        report = json.loads(lowp("check", folder, folder, "--json"))
        passed = report["pass"] and report["comparison"]["different"] == 0
        outcome = f"{'PASS' if passed else 'FAIL'}\t{report['detail']}\t{report['causes']}"
        if not passed:
            outcome += f"\t{report['comparison']['worst'][:3]}"
    except Exception as error:  # noqa: BLE001 (of any kind, so that the other cases still run)
        passed, outcome = False, f"ERROR\t{error!r:.600}"
    print(f"{label}\t{flags}\t{outcome}", flush=True)
    return passed


def run_family(root: Path, family: str) -> bool:
    """Tries the cases of one family."""
    # Left on, these let cuBLAS add the parts of a split K in 16 bits, which is a narrow accumulator.
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False

    def saving(kernel: Kernel) -> Callable[[Path], object]:
        def run(folder: Path) -> None:
            d = (in_float32 if ON_CPU else kernel)(Case(folder))
            (folder / "got.bin").write_bytes(d.contiguous().view(torch.uint8).cpu().numpy().tobytes())

        return run

    cases = enumerate(FAMILIES[family])
    outcomes = [try_case(root / f"{family}{i}", f"{family}/{k.__name__}", flags, saving(k)) for i, (k, flags) in cases]
    return all(outcomes)


def run_own(root: Path, i: int) -> bool:
    """Tries one case of lowp's own kernels."""
    accumulate, flags = OWN[i]

    def run(folder: Path) -> None:
        lowp("gemm", folder, "--backend", DEVICE, "--accumulate", accumulate, "-o", folder / "got.bin")

    return try_case(root / f"lowp{i}", f"lowp/{accumulate}", flags, run)


def spawn(family: str) -> bool:
    """Runs a family in a new process."""
    status = subprocess.run([sys.executable, *sys.argv, f"--family={family}"], check=False).returncode
    if status not in (0, 1):
        print(f"{family}\t\tERROR\tits process ended with status {status}", flush=True)
    return status == 0


def main() -> bool:
    """Tries every case, or those of the family that --family names."""
    root = Path(sys.argv[1])
    if sys.argv[-1].startswith("--family="):
        return run_family(root, sys.argv[-1].removeprefix("--family="))
    with ThreadPoolExecutor(1 if ON_CPU else len(FAMILIES) + 4) as pool:
        jobs = [pool.submit(run_family, root, f) if ON_CPU else pool.submit(spawn, f) for f in FAMILIES]
        jobs += [pool.submit(run_own, root, i) for i in range(len(OWN))]
        outcomes = [job.result() for job in jobs]
    return all(outcomes)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
