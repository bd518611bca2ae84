"""Tests a Triton kernel for FP8 with float32 scales, as in DeepSeek-V3, with no tolerance.

    pytest examples/triton               # passes
    PLANT_BUG=1 pytest examples/triton   # fails, and names the bug

With no card, TRITON_INTERPRET=1 runs the kernel on the CPU.
"""

import os

import pytest

import lowp

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

PLANT_BUG = os.environ.get("PLANT_BUG") == "1"
DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
pytestmark = pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="there is no CUDA card")


@triton.jit
def fp8_kernel(a, b, a_scales, b_scales, d, m, n, k, BUG: tl.constexpr):
    """Computes a 64x128 tile of A·Bᵀ. A has a scale for each 1x128, and B for each 128x128."""
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    cols = tl.program_id(1) * 128 + tl.arange(0, 128)
    steps = tl.cdiv(k, 128)
    total = tl.zeros((64, 128), tl.float32)
    for step in range(steps):
        along = step * 128 + tl.arange(0, 128)
        x = tl.load(a + rows[:, None] * k + along[None, :], (rows[:, None] < m) & (along[None, :] < k), 0.0)
        y = tl.load(b + cols[None, :] * k + along[:, None], (cols[None, :] < n) & (along[:, None] < k), 0.0)
        of_a = tl.load(a_scales + rows * steps + step, rows < m, 0.0)
        of_b = tl.load(b_scales + tl.program_id(1) * steps + (0 if BUG else step))  # the bug: it never advances
        total += tl.dot(x, y) * of_a[:, None] * of_b
    tl.store(d + rows[:, None] * n + cols[None, :], total, (rows[:, None] < m) & (cols[None, :] < n))


def fp8_matmul(a, b):
    (m, k), (n, _) = a.shape, b.shape
    d = torch.empty(m, n, device=DEVICE)
    fp8_kernel[triton.cdiv(m, 64), triton.cdiv(n, 128)](a.codes, b.codes, a.scales, b.scales, d, m, n, k, PLANT_BUG)
    return d


@pytest.mark.parametrize(("m", "n", "k"), [(64, 128, 512), (100, 200, 400)])
def test_on_a_probe(m, n, k):
    """Every order of summation gives the same bits here, even in the 14 bits that Hopper keeps for FP8."""
    p = lowp.testing.probe(m, n, k, "scaled-e4m3", a_block=(1, 128), trans_b=True, bits=14, device=DEVICE)
    p.assert_matmul(fp8_matmul(p.a, p.b))


def test_on_quantised_data():
    """Here sums round, so the result must equal a known chip's or lie inside the error bound."""
    torch.manual_seed(0)
    a = lowp.quantize(torch.randn(128, 512, device=DEVICE), "scaled-e4m3", block=(1, 128))
    b = lowp.quantize(torch.randn(256, 512, device=DEVICE) * torch.linspace(1, 4, 512, device=DEVICE), "scaled-e4m3")
    lowp.testing.assert_matmul(fp8_matmul(a, b), a, b, trans_b=True, acc_bits=14, promote=128)
