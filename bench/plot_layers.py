"""Compare lowp's times for the layers of models with the best peer's: print the means, and draw every case.

Usage: lowp bench --backend cuda --case layer,moe --json | python plot_layers.py PEERS.tsv OUT.png

PEERS.tsv has the columns part (dense or moe), kind (such as bf16*mxfp4), m, n, k and peer_us.
"""
import csv
import json
import sys
from collections import defaultdict
from statistics import geometric_mean

import matplotlib.pyplot as plt

with open(sys.argv[1], newline="") as file:
    peers = {
        (row["part"], row["kind"], f"{row['m']}x{row['n']}x{row['k']}"): float(row["peer_us"])
        for row in csv.DictReader(file, delimiter="\t")
    }

# For each part and kind: the time over the peer's with its shape, and the unprepared time over cuBLAS BF16's.
ratios: dict[tuple[str, str], list[tuple[float, str]]] = defaultdict(list)
unprepared: dict[tuple[str, str], list[tuple[float, str]]] = defaultdict(list)
for case in json.load(sys.stdin)["cases"]:
    name, _, shape = case["case"].partition(" ")
    family, _, pair = name.partition("-")
    part, kind = {"layer": "dense"}.get(family, family), pair.replace("-", "*")
    if (part, kind, shape) in peers:
        ratios[part, kind].append((case["resident_us"] / peers[part, kind, shape], shape))
        if "unprepared_us" in case:
            unprepared[part, kind].append((case["unprepared_us"] / peers[part, "bf16*bf16", shape], shape))

print("part\tkind\tmean\tworst\tat\tunprepared\tat")
figure, axes = plt.subplots(figsize=(8, 0.3 * len(ratios) + 1), layout="constrained")
for place, (key, cases) in enumerate(ratios.items()):
    times = [ratio for ratio, _ in cases]
    worst = [f"{ratio:.2f}\t{shape}" for ratio, shape in (max(each) for each in (cases, unprepared[key]) if each)]
    print(*key, f"{geometric_mean(times):.2f}", *worst, sep="\t")
    axes.plot(times, [place] * len(times), "o", color="C0", alpha=0.35, markersize=5, markeredgewidth=0)
    axes.plot(geometric_mean(times), place, "|", color="black", markersize=14, markeredgewidth=2)
axes.axvline(1, color="0.6", linewidth=1)
axes.set(
    yticks=range(len(ratios)),
    yticklabels=[("MoE " if part == "moe" else "") + kind.replace("*", " × ") for part, kind in ratios],
    xlabel="lowp's time over the best peer's (left is faster; the bar is the geometric mean)",
)
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[2], dpi=90)
