"""Time lowp's AVX-512 and AMX products beside torch's, in turns. Prints TSV: case, who, threads, best GFLOP/s, ratio.

Usage: python xeon_peers.py LOWP [SIDE [ROUNDS [BACKEND ...]]], where LOWP is the path of the command. See docs/performance.md.
"""
import json
import os
import subprocess
import sys
import time

import torch

LOWP = sys.argv[1]
SIDE = int(sys.argv[2]) if len(sys.argv) > 2 else 4096
ROUNDS = int(sys.argv[3]) if len(sys.argv) > 3 else 3
CORES = len(os.sched_getaffinity(0))
# Each back end's cases, and the type of the torch product that they are measured against.
CONTESTS = {"cpu": (torch.float32, "gemm-mxfp8,gemm-mxfp4"), "amx": (torch.bfloat16, "gemm-mxfp8,gemm-bf16")}


def torch_rates(dtype):
    a, b, out = (torch.randn(SIDE, SIDE).to(dtype) for _ in range(3))
    times = []
    while len(times) < 4 or sum(times[1:]) < 0.7:
        start = time.perf_counter()
        torch.mm(a, b.T, out=out)
        times.append(time.perf_counter() - start)
    time.sleep(0.3)  # its threads spin for a while
    return {(str(dtype), "torch"): 2 * SIDE**3 / min(times[1:]) / 1e9}


def lowp_rates(backend, cases):
    command = [LOWP, "bench", "--json", "--backend", backend, "--case", cases, "--shape", f"{SIDE}x{SIDE}x{SIDE}"]
    report = json.loads(subprocess.check_output(command))
    return {(c["case"], f"lowp {backend} ({report['kernels']})"): c["rate"] for c in report["cases"]}


torch.set_num_threads(CORES)
for backend in sys.argv[4:] or CONTESTS:
    dtype, cases = CONTESTS[backend]
    rounds = [torch_rates(dtype) | lowp_rates(backend, cases) for _ in range(ROUNDS)]
    peer = max(r[str(dtype), "torch"] for r in rounds)
    for key in rounds[0]:
        best = max(r[key] for r in rounds)
        print(*key, CORES, f"{best:.0f}", f"{best / peer:.2f}", sep="\t", flush=True)
