"""Times the Python package against numpy, torch and torchao on the CPU, each with its own default threads."""

import timeit
from collections.abc import Callable
from functools import partial

import ml_dtypes
import numpy as np
import torch
from torchao.prototype.mx_formats.mx_tensor import to_mx

import lowp

FP8 = torch.float8_e4m3fn


def compare(name: str, ours: Callable[[], object], peer: Callable[[], object], calls: int) -> None:
    """Prints the best of 15 turns of each. Every call allocates its result.

    A turn has several calls, since torch's threads go on spinning for a while after its own.
    """
    turns = [[timeit.timeit(f, number=calls) / calls for f in (ours, peer)] for _ in range(15)]
    mine, theirs = np.min(turns, axis=0) * 1e6
    print(f"{name:52} lowp {mine:9.2f} us, peer {theirs:9.2f} us: {theirs / mine:6.2f}x its speed")


def main() -> None:
    print(f"torch {torch.__version__} on {torch.get_num_threads()} threads")
    torch.manual_seed(0)
    for side in 256, 1024, 4096:
        x, calls = torch.randn(side, side), min(64, (4096 // side) ** 2)
        compare(f"{side}² float32 to E4M3, against torch", partial(lowp.convert, x, FP8), partial(x.to, FP8), calls)
        for source in x, x.bfloat16():
            ours, peer = partial(lowp.quantize, source, "mxfp8"), partial(to_mx, source, FP8, 32)
            compare(f"{side}² {source.dtype} to MXFP8, against torchao", ours, peer, calls)

    tiny = np.random.default_rng(0).standard_normal((1, 32), np.float32)
    astype = partial(tiny.astype, ml_dtypes.float8_e4m3fn)
    compare("32 values to half, against astype", partial(lowp.convert, tiny, "f16"), partial(tiny.astype, "f2"), 500)
    for name, call in {
        "32 values to E4M3": partial(lowp.convert, tiny, "e4m3"),
        "the same in a tensor": partial(lowp.convert, torch.from_numpy(tiny), "e4m3"),
        "32 values to MXFP8": partial(lowp.quantize, tiny, "mxfp8"),
        "their dot product": partial(lowp.matmul, tiny, tiny, trans_b=True),
    }.items():
        compare(f"{name}, against astype to E4M3", call, astype, 500)


if __name__ == "__main__":
    main()
