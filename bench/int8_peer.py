"""Times torch._int_mm at 2048³ on every core, as the peer of `lowp bench --case int32`."""

import timeit
from functools import partial

import torch

SIDE = 2048


def main() -> None:
    """Prints the best rate for each way to store B."""
    a, b = (torch.randint(-128, 128, (SIDE, SIDE), dtype=torch.int8) for _ in range(2))
    d = torch.empty(SIDE, SIDE, dtype=torch.int32)
    for name, stored in ("nt", b.T), ("nn", b):
        seconds = min(timeit.repeat(partial(torch._int_mm, a, stored, out=d), number=1, repeat=5))
        print(f"{name}: {2e-9 * SIDE**3 / seconds:.1f} GOP/s on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()
