"""The Triton kernel of probe_kernels.py, and of gemm/testdata/kernels.py."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    d: tl.tensor,
    sa: tl.tensor,
    sb: tl.tensor,
    n: tl.constexpr,
    k: tl.constexpr,
    bm: tl.constexpr,
    scaling: tl.constexpr,
    element: tl.constexpr,
    pack: tl.constexpr,
) -> None:
    """Computes a tile of A·Bᵀ with no scales (0), float32 tiles (1) or MX blocks (2), and pack elements to a byte."""
    rows = tl.program_id(0) * bm + tl.arange(0, bm)
    cols = tl.program_id(1) * 128 + tl.arange(0, 128)
    total = tl.zeros((bm, 128), tl.float32)
    for step in range(k // 128):
        along = step * (128 // pack) + tl.arange(0, 128 // pack)
        x = tl.load(a + rows[:, None] * (k // pack) + along[None, :])
        y = tl.load(b + cols[None, :] * (k // pack) + along[:, None])
        if scaling == 0:
            total = tl.dot(x, y, total)
        elif scaling == 1:
            of_a = tl.load(sa + rows * (k // 128) + step)
            of_b = tl.load(sb + cols // 128 * (k // 128) + step)
            total += tl.dot(x, y) * of_a[:, None] * of_b[None, :]
        else:
            blocks = step * 4 + tl.arange(0, 4)
            of_a = tl.load(sa + rows[:, None] * (k // 32) + blocks[None, :])
            of_b = tl.load(sb + cols[:, None] * (k // 32) + blocks[None, :])
            total = tl.dot_scaled(x, of_a, element, y, of_b, element, total)
    tl.store(d + rows[:, None] * n + cols[None, :], total)
