"""Write random blocks of GGUF's types, with the values that the gguf package gives them.

Usage: python ggml.py OUT.gguf BLOCKS_IN_A_ROW ROWS
"""

import sys

import gguf
import numpy as np

TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"]


def main(path: str, blocks: int, rows: int) -> None:
    random = np.random.default_rng(1)
    writer = gguf.GGUFWriter(path, "test")
    for name in TYPES:
        kind = gguf.GGMLQuantizationType[name]
        _, size = gguf.GGML_QUANT_SIZES[kind]
        data = random.integers(0, 256, (rows, blocks * size), dtype=np.uint8)
        writer.add_tensor(name, data, raw_dtype=kind)
        with np.errstate(all="ignore"):  # a random scale may be infinite or NaN
            writer.add_tensor(name + ".expected", gguf.dequantize(data, kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
