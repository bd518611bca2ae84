"""Records what library and Triton kernels return on a Hopper GPU: kernels.py FOLDER.

Each case is a corner of a product of fresh, heavy-tailed values. FOLDER/cases.tsv gives its
arguments for `lowp identify`. It needs PyTorch and Triton.
"""

import sys
from pathlib import Path

import torch

N, K = 4096, 2048
ROWS, COLS = 16, 32  # of the corner that is kept
NAMES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float8_e4m3fn: "e4m3", torch.uint8: "e8m0"}
FP8, BF16, F32 = torch.float8_e4m3fn, torch.bfloat16, torch.float32
PLAIN, TILES, MX = 0, 1, 2


def on_triton(a: torch.Tensor, b: torch.Tensor, sa: torch.Tensor, sb: torch.Tensor, scaling: int) -> torch.Tensor:
    """Runs the Triton kernel that also takes the probe cases."""
    sys.path.append(str(Path(__file__).resolve().parents[2] / "golden/testdata"))
    from probe_triton import matmul

    d, bm = torch.empty(len(a), N, device="cuda"), min(len(a), 128)
    launch = matmul[len(a) // bm, N // 128]
    launch(a, b, d, sa, sb, N, K, bm, scaling, "e4m3", 1, num_warps=4 if bm < 128 else 8, num_stages=2)
    return d


def heavy(rows: int, dtype: torch.dtype) -> torch.Tensor:
    """Returns rows of K heavy-tailed values."""
    x = torch.randn(rows, K, device="cuda") * torch.exp(torch.randn(rows, K, device="cuda"))
    return x.clamp(-448, 448).to(dtype)


def scales(*shape: int) -> torch.Tensor:
    """Returns float32 scales that are no powers of two."""
    return torch.rand(shape, device="cuda") + 0.25


class Folder:
    """Collects the cases."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path, self.lines = path, ["# name\targuments"]

    def save(self, name: str, x: torch.Tensor) -> str:
        """Writes a matrix, and returns its argument."""
        (self.path / name).write_bytes(x.contiguous().view(torch.uint8).cpu().numpy().tobytes())
        return f"{name}:{NAMES[x.dtype]}:{x.shape[0]}x{x.shape[1]}"

    def add(
        self, name: str, a: torch.Tensor, b: torch.Tensor, d: torch.Tensor, flags: str = "", **more: torch.Tensor
    ) -> None:
        """Keeps the corner of a product. The keywords are flags that take a matrix, already cut to the corner."""
        corner = {"a": a[:ROWS], "b": b[:COLS], "d": d[:ROWS, :COLS]}
        words = [self.save(f"{name}.{letter}.bin", x) for letter, x in corner.items()]
        words += [f"--{key.replace('_', '-')} {self.save(f'{name}.{key}.bin', x)}" for key, x in more.items()]
        self.lines.append(f"{name}\t{' '.join(words)} --trans-b {flags}")
        (self.path / "cases.tsv").write_text("\n".join(self.lines) + "\n")


def main() -> None:
    """Runs each kernel."""
    folder, none = Folder(Path(sys.argv[1])), scales(1)
    b16, b8 = heavy(N, BF16), heavy(N, FP8)
    for m in 1, 16, 1024:
        a = heavy(m, BF16)
        folder.add(f"cublas_bf16_m{m}", a, b16, torch.mm(a, b16.T, out_dtype=F32))
    bias = heavy(N, BF16)[:, 0].contiguous()
    folder.add("linear_bf16_bias", a, b16, torch.nn.functional.linear(a, b16, bias), bias=bias[None, :COLS])
    for suffix, m in ("", 1024), ("_m16", 16):
        for name, b in ("bf16", b16), ("fp8", b8):
            a = heavy(m, b.dtype)
            folder.add(f"triton_{name}{suffix}", a, b, on_triton(a, b, none, none, PLAIN))

    a = heavy(1024, FP8)
    for block, sa, sb in ("tensor", scales(1, 1), scales(1, 1)), ("row", scales(1024, 1), scales(N, 1)):
        for fast, out in (False, F32), (True, F32), (False, BF16), (True, BF16):
            d = torch._scaled_mm(a, b8.T, sa, sb.T, out_dtype=out, use_fast_accum=fast)
            flags = f"--a-block {block} --b-block {block}"
            folder.add(
                f"scaled_mm_{block}_fast{fast:d}_{NAMES[out]}", a, b8, d, flags, a_scales=sa[:ROWS], b_scales=sb[:COLS]
            )
    sa, sb = scales(1024, K // 128), scales(N // 128, K // 128)
    for name, d in [
        ("scaled_mm_tiles", torch._scaled_mm(a, b8.T, sa.T.contiguous().T, sb.T, out_dtype=F32)),
        ("triton_tiles", on_triton(a, b8, sa, sb, TILES)),
    ]:
        folder.add(name, a, b8, d, "--a-block 1x128 --b-block 128x128", a_scales=sa[:ROWS], b_scales=sb[:1])
    sa, sb = (torch.randint(120, 134, (rows, K // 32), dtype=torch.uint8, device="cuda") for rows in (1024, N))
    folder.add("triton_dot_scaled", a, b8, on_triton(a, b8, sa, sb, MX), a_scales=sa[:ROWS], b_scales=sb[:COLS])


if __name__ == "__main__":
    main()
