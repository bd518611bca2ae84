"""Writes the input and the golden of a TCVT test: float32 to HiFloat8, in a 4x128 tile of which 4x65 is valid."""

import numpy as np

import lowp

x = np.random.default_rng(19).uniform(-100, 100, (4, 128)).astype(np.float32)
golden = lowp.convert(x, "hif8", profile="ascend", valid=(4, 65))
x.tofile("x1_gm.bin")
golden.codes.tofile("golden.bin")
