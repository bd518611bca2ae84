"""Time prepared weights beside ggml on the layers of real models, and print lowp's rate over ggml's.

Usage: [TURNS=N] python layers.py LAYERS GGML THREADS [WEIGHTS ...]

LAYERS is ./layers, built, and GGML is ggml_matmul.c, linked to a ggml made for this CPU. The two take turns,
and each cell is the best time of either. The last column is lowp's rate on one row over the memory's read rate.
"""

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
    out = subprocess.check_output([program, threads, weights, *map(str, shape + ROWS)], text=True)
    return [float(line.split("\t")[-1]) for line in out.splitlines()]


def main(layers: str, ggml: str, threads: str, *names: str) -> None:
    print("weights", "N×K", *ROWS, "of read", sep="\t")
    for name in names or PAIRS:
        ours, theirs, size = PAIRS[name]
        for shape in SHAPES:
            runs = ((layers, ours), (ggml, theirs), (layers, "read"))
            turns = [
                [microseconds(program, threads, weights, shape) for program, weights in runs]
                for _ in range(int(os.environ.get("TURNS", "3")))
            ]
            lowp, peer, read = ([min(cell) for cell in zip(*side, strict=True)] for side in zip(*turns, strict=True))
            ratios = [b / a for a, b in zip(lowp, peer, strict=True)] + [read[0] * size / lowp[0]]
            print(name, "×".join(map(str, shape)), *(f"{r:.2f}" for r in ratios), sep="\t", flush=True)
            print("  lowp, µs", "", *lowp, sep="\t", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
