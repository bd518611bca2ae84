"""Record products of a Hopper GPU for the chip tests.

Usage: python3 capture.py DIR        (needs PyTorch and CuPy)

DIR/library holds whole outputs of cuBLASLt and cuBLAS on fresh operands, with the kernels' names in
kernels.txt and the algorithms in cublaslt.log. DIR/mma holds chains of mma.sync instructions, and
DIR/underflow sums that are too small for float32.
Each folder has a cases.tsv; README.md describes the layout.
"""

import os
import sys
from pathlib import Path

OUT = Path(sys.argv[1])
for name in "library", "mma", "underflow":
    (OUT / name).mkdir(parents=True)
# cuBLASLt reads these when it is loaded. Level 2 logs each call's algorithm, split-K included.
os.environ["CUBLASLT_LOG_LEVEL"] = "2"
os.environ["CUBLASLT_LOG_FILE"] = str(OUT / "library" / "cublaslt.log")

import cupy
import torch

TYPES = {
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
}


def record(folder, name, chip, a_type, b_type, promote, **matrices):
    """Write one case's matrices and its line of cases.tsv."""
    for letter, x in matrices.items():
        x.contiguous().view(torch.uint8).cpu().numpy().tofile(folder / f"{name}.{letter}.bin")
    (m, k), n = matrices["a"].shape, matrices["b"].shape[0]
    with open(folder / "cases.tsv", "a") as cases:
        if cases.tell() == 0:
            print("name", "chip", "a", "b", "m", "n", "k", "promote", sep="\t", file=cases)
        print(name, chip, a_type, b_type, m, n, k, promote, sep="\t", file=cases)


def normal(rows, cols, kind):
    return torch.randn(rows, cols, device="cuda").to(TYPES[kind])


def library_case(folder, name, a_type, b_type, a, b, fast):
    one = torch.ones((), device="cuda")
    fp8 = a.element_size() == 1
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        if fp8:
            d = torch._scaled_mm(a, b.t(), one, one, out_dtype=torch.float32, use_fast_accum=fast)
        else:
            d = torch.mm(a, b.t(), out_dtype=torch.float32)
        torch.cuda.synchronize()
    with open(OUT / folder / "kernels.txt", "a") as kernels:
        print(name, *(e.key for e in profile.key_averages() if e.device_time_total > 0), sep="\t", file=kernels)
    record(OUT / folder, name, "h100", a_type, b_type, 128 if fp8 and not fast else 0, a=a, b=b, d=d)


def library():
    m, n, k = 1024, 1024, 4096
    a = normal(m, k, "e4m3")
    for b_type in "e4m3", "e5m2":
        b = normal(n, k, b_type)
        library_case("library", f"e4m3_{b_type}", "e4m3", b_type, a, b, False)
        library_case("library", f"e4m3_{b_type}_fast", "e4m3", b_type, a, b, True)
    library_case("library", "bf16", "bf16", "bf16", normal(m, k, "bf16"), normal(n, k, "bf16"), True)
    # A small output with a long K is where a library splits K, in a way that gemm.Identify must find.
    library_case("library", "bf16_long", "bf16", "bf16", normal(32, 8192, "bf16"), normal(32, 8192, "bf16"), True)


# One warp makes a 16x8 tile. Counted in 32-bit words, the fragments of all three shapes lie alike.
CHAIN = """
extern "C" __global__ void chain(const unsigned *a, const unsigned *b, float *d, int n, int words) {
  int g = threadIdx.x / 4, t = threadIdx.x % 4, row = blockIdx.y * 16 + g, col = blockIdx.x * 8;
  const unsigned *top = a + row * words + t, *low = top + 8 * words, *right = b + (col + g) * words + t;
  float *p = d + row * n + col + 2 * t, *q = p + 8 * n;
  float d0 = p[0], d1 = p[1], d2 = q[0], d3 = q[1];
  for (int w = 0; w < words; w += 8)
    asm volatile("mma.sync.aligned.SHAPE.row.col.f32.INPUTS.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
                 : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)
                 : "r"(top[w]), "r"(low[w]), "r"(top[w + 4]), "r"(low[w + 4]), "r"(right[w]), "r"(right[w + 4]));
  p[0] = d0, p[1] = d1, q[0] = d2, q[1] = d3;
}
"""


def awkward(rows, cols, kind):
    """Rows of four kinds: normal, widely spread, sparse and tiny, and sparse random bits with infinities."""
    x = torch.randn(rows, cols, device="cuda")
    x[1::4] *= torch.exp2(torch.randint(-8, 6, x[1::4].shape, device="cuda").float())
    x[2::4] *= (torch.rand_like(x[2::4]) < 0.3) * {"e4m3": 2.0**-7, "e5m2": 2.0**-14, "f16": 2.0**-14}.get(kind, 2.0**-68)
    x[3::4] = 0
    x[7::16, 1], x[11::16, 2] = float("inf"), -float("inf")
    x = x.to(TYPES[kind])
    raw = x.view(torch.uint8).view(rows, cols, -1)
    chosen = (torch.rand(rows, cols, device="cuda") < 0.2) & (torch.arange(rows, device="cuda")[:, None] % 4 == 3)
    raw[chosen] = torch.randint(0, 256, raw[chosen].shape, device="cuda", dtype=torch.uint8)
    return x


def tiny(rows, cols, kind):
    """Values whose sums of products lie around float32's least number, and often below it."""
    return (torch.randn(rows, cols, device="cuda") * 2.0**-76).to(TYPES[kind])


def mma_case(folder, name, a_type, b_type, draw, draw_c):
    size = TYPES[a_type].itemsize
    m, n, k = 32, 32, 96 // size
    inputs = "tf32.tf32" if a_type == "f32" else f"{a_type}.{b_type}"
    kernel = cupy.RawKernel(CHAIN.replace("SHAPE", f"m16n8k{32 // size}").replace("INPUTS", inputs), "chain")
    a, b, c = draw(m, k, a_type), draw(n, k, b_type), draw_c(m, n, "f32")
    d = c.clone()
    torch.cuda.synchronize()
    pointers = [cupy.uint64(x.data_ptr()) for x in (a, b, d)]
    kernel((n // 8, m // 16), (32,), (*pointers, cupy.int32(n), cupy.int32(k * size // 4)))
    cupy.cuda.runtime.deviceSynchronize()
    record(OUT / folder, name, "h100-mma", a_type, b_type, 0, a=a, b=b, c=c, d=d)


print(torch.cuda.get_device_name(), "CUDA", torch.version.cuda, "PyTorch", torch.__version__, "seed", torch.seed())
library()
for pair in ("e4m3", "e4m3"), ("e5m2", "e5m2"), ("e4m3", "e5m2"), ("f16", "f16"), ("bf16", "bf16"), ("f32", "f32"):
    mma_case("mma", "_".join(pair), *pair, awkward, awkward)
for kind in "bf16", "f32":
    mma_case("underflow", f"{kind}_mma", kind, kind, tiny, lambda *shape: 0 * normal(*shape))  # C is +0 or -0
library_case("underflow", "bf16_cublas", "bf16", "bf16", tiny(128, 16, "bf16"), tiny(64, 16, "bf16"), True)
