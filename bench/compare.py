"""Time lowp beside its CPU peers, and print the median ratio of each case to its peer.

Usage: [TRIES=N] [SMALL_PAGES=1] python compare.py LOWP [GROUP_PREFIX ...]

The two sides take turns. A shared machine's speed can halve from one second to the next, so the peak of the
multiply-add units is probed around each turn, and a turn counts only if the peak held. If it held in fewer than
two, all count. Writes JSON to stdout. SMALL_PAGES denies lowp, on Linux, the huge pages that a Go program's own slices lack.
"""
import ctypes
import json
import os
import statistics
import subprocess
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
TURNS, MOST_TRIES, STEADY = 5, int(os.environ.get("TRIES", 12)), 0.9
FP8 = ("e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz")
NARROW = FP8 + ("hif8", "e8m0", "e2m1", "e1m2", "e2m1x2", "e1m2x2", "i8", "u8")
WIDE = ("bf16", "f16", "i16", "u16")
SHAPES = ("256x256x256", "1001x999x1056", "256x4096x4096", "4096x4096x256")

# Each group is one turn: a shape, the peers' cases, and for each of lowp's cases its peer as (case, name prefix).
SGEMM = ("gemm-f32", "")
GROUPS = {
    "encode": (None, ["copy", "encode"], {
        **{f"encode-{t}": ("encode-e4m3", "torch") for t in FP8},
        **{f"encode-{t}": ("encode-e2m1", "ml_dtypes") for t in NARROW[4:]},
        **{f"encode-{t}": ("encode-bf16", "torch") for t in WIDE},
    }),
    "decode": (None, ["copy", "decode"], {
        **{f"decode-{t}": ("decode-e4m3", "torch") for t in NARROW},
        **{f"decode-{t}": ("decode-bf16", "torch") for t in WIDE},
    }),
    "quantize": (None, ["quantize"], {f"quantize-{f}": ("quantize-mxfp8", "torch") for f in ("mxfp8", "mxfp4", "nvfp4")}),
    "gemm": (None, ["gemm-f32"], {
        **{f"gemm-{t}": SGEMM for t in ("mxfp8", "mxfp4", "e4m3", "bf16", "nvfp4", "scaled-e4m3")}, "h100-e4m3": SGEMM}),
    "small": ("256x256x256", ["gemm-f32"], {f"gemm-{t}": SGEMM for t in ("mxfp8", "bf16")}),
    "exact": (None, ["gemm-f64"], {f"exact-{t}": ("gemm-f64", "OpenBLAS") for t in ("mxfp8", "mxfp4", "bf16")}),
    "gemv": (None, ["gemv-f32"], {f"gemv-{t}": ("gemv-f32", "torch") for t in ("mxint8-mxfp4", "f32-mxfp4", "f32-mxfp8")}),
    **{f"shape-{s}": (s, ["gemm-f32"], {f"transposed-{t}": SGEMM for t in ("nn", "nt", "tn", "tt")}) for s in SHAPES},
}


def lowp(cases, shape=None):
    command = [sys.argv[1], "bench", "--json", "--case", ",".join(cases)] + (["--shape", shape] if shape else [])
    set_thp_disable = 41
    deny = (lambda: ctypes.CDLL(None).prctl(set_thp_disable, 1, 0, 0, 0)) if os.environ.get("SMALL_PAGES") else None
    return {c["case"]: c["rate"] for c in json.loads(subprocess.check_output(command, preexec_fn=deny))["cases"]}


def peers(cases, shape):
    env = {**os.environ, **({"SHAPE": shape} if shape else {})}
    out = subprocess.check_output([sys.executable, os.path.join(HERE, "cpu_peers.py"), *cases], env=env, text=True)
    return {(case, peer): float(rate) for case, peer, _, _, rate, _ in (line.split("\t") for line in out.splitlines())}


def measure(group):
    shape, peer_cases, pairs = GROUPS[group]
    turns, every = [], []
    for _ in range(MOST_TRIES):
        before = lowp(["peak"])["peak"]
        theirs = peers(peer_cases, shape)
        ours = lowp(["peak", *pairs], shape)
        peaks = before, ours["peak"], lowp(["peak"])["peak"]
        every.append((ours, theirs))
        if min(peaks) >= STEADY * max(peaks):
            turns.append((ours, theirs))
        if len(turns) == TURNS:
            break
    steady, turns = len(turns), turns if len(turns) >= 2 else every
    for case, (peer_case, peer) in pairs.items():
        def fastest(theirs):
            return max(rate for (c, p), rate in theirs.items() if c == peer_case and p.startswith(peer))

        row = {
            "group": group, "case": case, "peer": f"{peer} {peer_case}".strip(), "steady": steady, "tries": len(every),
            "rate": statistics.median(ours[case] for ours, _ in turns),
            "peer_rate": statistics.median(fastest(theirs) for _, theirs in turns),
            "ratio": statistics.median(ours[case] / fastest(theirs) for ours, theirs in turns),
            "of_peak": statistics.median(ours[case] / ours["peak"] for ours, _ in turns),
        }
        if group in ("encode", "decode"):
            width = 0.5 if case.endswith("x2") else 2 if case.endswith("16") else 1
            row["of_copy"] = statistics.median(ours[case] * (4 + width) / theirs["copy", "numpy"] for ours, theirs in turns)
        print(json.dumps(row), flush=True)


for name in GROUPS:
    if len(sys.argv) == 2 or name.startswith(tuple(sys.argv[2:])):
        measure(name)
