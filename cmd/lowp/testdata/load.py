"""Decodes files that lowp wrote, without its metadata. Each argument is KIND:FILE:WANT."""

import sys

import ml_dtypes
import numpy as np
import torch
from safetensors.torch import load_file

ML_DTYPES = {
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e8m0": ml_dtypes.float8_e8m0fnu,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e3m4": ml_dtypes.float8_e3m4,
    "e4m3b11fnuz": ml_dtypes.float8_e4m3b11fnuz,
    "float8_e4m3": ml_dtypes.float8_e4m3,
    "i4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
}


def fp4(tensor):
    pairs = tensor.view(torch.uint8).numpy()
    codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)
    return codes.view(ML_DTYPES["e2m1"]).astype(np.float32)


def plain(path):
    name, extension = path.split(".")
    if extension == "npy":
        array = np.load(path)
    else:
        tensor = load_file(path)["tensor"]
        if tensor.dtype == torch.float4_e2m1fn_x2:
            return fp4(tensor)
        if tensor.dtype != torch.uint8:
            return tensor.to(torch.float32).numpy()
        array = tensor.numpy()
        if name in ("i4", "u4"):
            array = np.stack([array & 15, array >> 4], -1).reshape(*array.shape[:-1], -1)
    return array.view(ML_DTYPES.get(name, array.dtype)).astype(np.float32)


def scaled(path):
    parts = {name[len("tensor") + 1 :]: part for name, part in load_file(path).items()}
    pick = lambda *names: next(parts[name] for name in names if name in parts)
    codes, scales = pick("", "packed", "blocks"), pick("scale", "scales", "scale_inv")
    if "blocks" in parts:
        codes = codes.flatten(-2)
    values = fp4(codes) if codes.dtype == torch.uint8 else codes.float().numpy()
    if scales.dtype == torch.uint8:
        scales = scales.view(torch.float8_e8m0fnu)
    scales = scales.float().numpy()
    if "scale_2" in parts:
        scales = scales * parts["scale_2"].numpy()
    if "global_scale" in parts:
        scales = scales / parts["global_scale"].numpy()
    if scales.size == 1:
        return values * scales
    if scales.ndim < values.ndim:
        scales = scales[..., None]
    rows, cols = values.shape[-2:]
    if scales.shape[-2] != rows:
        scales = scales.repeat(128, -2)[..., :rows, :]
    return values * scales.repeat(cols // scales.shape[-1], -1)


for case in sys.argv[1:]:
    kind, path, want = case.split(":")
    got = {"plain": plain, "scaled": scaled}[kind](path)
    np.testing.assert_array_equal(got, np.load(want), err_msg=path, strict=True)
print(len(sys.argv) - 1, "files agree")
