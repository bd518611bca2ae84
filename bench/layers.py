"""Time prepared weights beside ggml on the layers of real models, and print lowp's rate over ggml's.

Usage: [TURNS=N] python layers.py LAYERS GGML READ_RATE THREADS [WEIGHTS ...]

The first three are ./layers, ggml_matmul.c and read_rate.c, built for this CPU. Link the second to a ggml configured
with -DGGML_LLAMAFILE=ON, as llama.cpp's is; ggml's own default is slower in Q8_0 and BF16. They take turns, and each cell is
the best time of either side. Beneath the ratios are lowp's times, and its rates over the memory's read rate.
"""

import math
import os
import subprocess
import sys

ROWS = (1, 2, 4, 8, 16, 32, 64, 256)
SHAPES = ((4096, 4096), (1536, 576), (14336, 4096))
# lowp's weights and method, ggml's type, and the bytes that a weight takes in lowp.
PAIRS = {
    "mxfp4": ("mxfp4/int8-rows", "mxfp4", 17 / 32),
    "mxint8": ("mxint8/int8-rows", "q8_0", 33 / 32),
    "nvfp4": ("nvfp4", "nvfp4", 9 / 16),
    "bf16": ("bf16", "bf16", 2.0),
}


def microseconds(program: str, threads: str, weights: str, shape: tuple[int, int]) -> list[float]:
    out = subprocess.check_output([program, threads, weights, *map(str, shape + ROWS)], text=True, stderr=subprocess.DEVNULL)
    return [float(line.split("\t")[-1]) for line in out.splitlines()]


def main(layers: str, ggml: str, read_rate: str, threads: str, *names: str) -> None:
    print("weights", "N×K", *ROWS, sep="\t")
    for name in names or PAIRS:
        ours, theirs, size = PAIRS[name]
        for n, k in SHAPES:
            lowp, peer, read = [math.inf] * len(ROWS), [math.inf] * len(ROWS), 0.0
            for _ in range(int(os.environ.get("TURNS", "3"))):
                lowp = list(map(min, lowp, microseconds(layers, threads, ours, (n, k))))
                read = max(read, float(subprocess.check_output([read_rate, threads])))
                peer = list(map(min, peer, microseconds(ggml, threads, theirs, (n, k))))
            print(name, f"{n}×{k}", *(f"{b / a:.2f}" for a, b in zip(lowp, peer, strict=True)), sep="\t")
            print("", "µs", *lowp, sep="\t")
            print("", f"of {read} GB/s", *(f"{n * k * size / 1e3 / a / read:.2f}" for a in lowp), sep="\t", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
