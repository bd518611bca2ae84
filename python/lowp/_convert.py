"""Conversion between types."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from typing import Any

import numpy as np

from . import _library as c
from . import _native
from ._arrays import Array, Codes, Place, View, stored_bytes, type_of

_SMALL = 1 << 16  # so many elements are worth no care over Ctrl-C or a copy


def convert(
    x: Array | Codes[Array],
    to: Any,
    *,
    round: str | None = None,
    saturate: bool | None = None,
    profile: str | None = None,
    seed: int = 0,
    offset: int = 0,
    valid: tuple[int, int] | None = None,
    workers: int = 0,
) -> Array | Any:
    """Returns x in another type, each element rounded once, as the same kind of array.

    to is a name such as "e4m3", or a dtype. A type that has no dtype, such as "hif8", comes back as Codes.
    round is "rne", "rna", "rtz", "rup", "rdn", "odd", "hybrid" or "stochastic", whose random bits depend on
    seed, and on offset plus the element's row-major index.
    profile is "ascend", "cuda", "torch" or "ml_dtypes". It gives that implementation's NaN results,
    and its rounding and saturation where those are None.
    valid converts only so many rows and columns, as Ascend's TCVT does, and leaves zero bits in the rest.
    """
    if valid is None and not (seed or offset or workers):
        small = (_small_array if type(x) is np.ndarray else _small_tensor)(x, to, round, saturate, profile)
        if small is not None:
            return small

    src, t = View.of(x, "x"), type_of(to)
    options = c.ConvertOptions(round=round, saturate=saturate, profile=profile, seed=seed, offset=offset)
    if valid is not None:
        rows, cols = valid
        options.valid = (ctypes.c_int64 * 2)(c.integer(rows, "valid"), c.integer(cols, "valid"))
    # Where the order of the elements does not count, they are taken in that of memory, as astype does.
    back = None
    if src.pitch() is None and round is None and valid is None and not t.packed and not src.type.packed:
        axes = tuple(sorted(range(len(src.shape)), key=lambda axis: -src.strides[axis]))
        if src.permute(axes).pitch() is not None:
            src, back = src.permute(axes), tuple(map(axes.index, range(len(axes))))
    dst = src.place.new(t, src.shape, zeros=valid is not None)
    c.run("convert", dst.matrix(), src.matrix(), options, workers=workers, stream=src.place.stream())
    return (dst if back is None else dst.permute(back)).result()


def _small_array(x: Any, *request: Any) -> Any:
    """Converts a small numpy array with few steps in Python. It returns None for what needs the usual way."""
    plan = x.size <= _SMALL and _plan(x.dtype, *request)
    if not plan:
        return None
    y, x = np.empty(x.shape, plan[4]), np.ascontiguousarray(x)
    return y if _native.convert(plan, x.size, _native.address(y), y.nbytes, _native.address(x), x.nbytes) else None


def _small_tensor(x: Any, *request: Any) -> Any:
    """Does as _small_array does, for a plain, contiguous tensor on the CPU."""
    torch = sys.modules.get("torch")
    if torch is None or type(x) is not torch.Tensor or not x.is_cpu or x.layout != torch.strided or x.is_nested:
        return None
    count = x.numel()
    plan = count <= _SMALL and x.is_contiguous() and not x.is_neg() and _plan(x.dtype, *request)
    if not plan:
        return None
    y = torch.empty_like(x, dtype=plan[4])
    return y if _native.convert(plan, count, y.data_ptr(), y.nbytes, x.data_ptr(), stored_bytes(x)) else None


@functools.lru_cache(256)
def _plan(dtype: Any, to: Any, round: Any, saturate: Any, profile: Any) -> tuple[Any, ...] | None:
    """Returns what _native.convert takes, then the result's dtype, then what must be kept alive."""
    t, place = type_of(to), Place.named(None if isinstance(dtype, np.dtype) else "cpu")
    try:
        source = type_of(dtype)
    except (TypeError, ValueError):  # the usual way takes it, as it does bool, or says why not
        return None
    result = place.dtype(t)
    if result is None or place.dtype(source) is None or t.packed or source.packed:
        return None
    options = c.ConvertOptions(round=round, saturate=saturate, profile=profile)
    function = ctypes.cast(c.function("convert"), ctypes.c_void_p).value
    names = t.name.encode(), source.name.encode()
    return function, ctypes.addressof(options), *names, result, options


os.register_at_fork(after_in_child=_plan.cache_clear)
