"""Prints, as lines of JSON, what ml_dtypes and gfloat make of each narrow format.

A line has the value of every code, or the results of rounding each value and tie
and the numbers on both sides of them. Numbers are written as float64 bits.
"""

import json
from collections.abc import Iterator

import gfloat
import ml_dtypes
import numpy as np
from gfloat import Domain, RoundMode, Signedness, formats
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ROUNDINGS = {
    "rne": RoundMode.TiesToEven,
    "rna": RoundMode.TiesToAway,
    "rtz": RoundMode.TowardZero,
    "rup": RoundMode.TowardPositive,
    "rdn": RoundMode.TowardNegative,
}


def emit(**fields: object) -> None:
    for key, value in fields.items():
        if isinstance(value, np.ndarray):
            fields[key] = value.astype(np.float64).view(np.uint64).tolist()
    print(json.dumps(fields))


def boundaries(values: Floats, signed: bool) -> Floats:
    """Returns float32 numbers on and beside every value and tie, and past the range."""
    grid = np.unique(np.abs(values[np.isfinite(values)]))
    grid = np.append(grid, grid[-1] + (grid[-1] - grid[-2]) * np.arange(1, 5))
    x = np.concatenate([grid, (grid[1:] + grid[:-1]) / 2, [np.inf]]).astype(np.float32)
    x = np.concatenate([x, np.nextafter(x, np.float32(0)), np.nextafter(x, np.float32(np.inf))])
    return (np.concatenate([x, -x]) if signed else x).astype(np.float64)


def from_ml_dtypes() -> None:
    for name in ml_dtypes.__all__:
        if not name.startswith(("float", "int4", "uint4")):
            continue
        dtype, integer = getattr(ml_dtypes, name), "int" in name
        bits = 4 if integer else ml_dtypes.finfo(dtype).bits
        values = np.arange(2**bits, dtype=np.uint8).view(dtype).astype(np.float64)
        x = boundaries(values, True)
        x = x[np.abs(x) < 100] if integer else np.append(x, [np.nan, -np.nan])
        emit(type=name, values=values)
        emit(type=name, x=x, codes=x.astype(np.float32).astype(dtype).view(np.uint8).astype(np.float64))
        if not integer:
            info = ml_dtypes.finfo(dtype)
            limits = [info.min, info.max, info.smallest_normal, info.smallest_subnormal, info.eps, info.minexp, info.maxexp]
            emit(type=name, limits=np.array(limits, dtype=np.float64))


def gfloat_formats() -> Iterator[tuple[str, gfloat.FormatInfo]]:
    for name in ("e4m3", "e5m2", "e2m3", "e3m2", "e2m1"):
        yield name, getattr(formats, f"format_info_ocp_{name}")
    for name, precision, bias, nans in (("e3m4", 5, 3, 15), ("float8_e4m3", 4, 7, 7), ("e4m3b11fnuz", 4, 11, 0)):
        domain = Domain.Extended if nans else Domain.Finite
        yield name, gfloat.FormatInfo(
            name, 8, precision, bias=bias, is_signed=True, domain=domain, has_nz=nans > 0,
            num_high_nans=nans, has_subnormals=True, is_twos_complement=False,
        )
    for width in range(3, 9):
        for precision in range(1, width + 1):
            for signedness in Signedness:
                for domain in Domain:
                    if precision < width or signedness == Signedness.Unsigned:
                        info = formats.format_info_p3109(width, precision, signedness, domain)
                        yield info.name.replace("p3109_k", "binary"), info


def from_gfloat() -> None:
    for name, info in gfloat_formats():
        values = np.array([gfloat.decode_float(info, code).fval for code in range(2**info.k)])
        emit(type=name, values=values)
        x = boundaries(values, info.is_signed)  # it does not round a negative number to an unsigned format
        for rounding, mode in ROUNDINGS.items():
            for saturate in (True, False) if info.num_nans else (True,):
                emit(type=name, x=x, rounding=rounding, saturate=saturate, values=gfloat.round_ndarray(info, x, mode, saturate))


with np.errstate(all="ignore"):
    from_ml_dtypes()
    from_gfloat()
