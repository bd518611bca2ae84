"""The orders of elements that kernels read."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack, cast

from . import _library as c
from ._arrays import Array, Codes, Place, Shape, View, type_of
from ._scaled import Scaled, check_keywords, sides


class LayoutOptions(TypedDict, total=False):
    pad_rows: int
    pad_cols: int
    c0: int
    stride: int
    repeat_first: bool


def _arguments(shape: Shape, layout: str, options: LayoutOptions) -> tuple[bytes, c.LayoutOptions]:
    check_keywords(options, LayoutOptions)
    return c.text(layout, "layout"), c.LayoutOptions(**options, batch=math.prod(shape[:-2]))


def _place_of(x: Any, view: View) -> Place:
    """Returns where x was before it came to the host."""
    array = x.codes if isinstance(x, Codes) else x
    return view.place if view.place.device is None else Place(array.device)


def pack(x: Array | Codes[Array] | Scaled[Array], layout: str, **options: Unpack[LayoutOptions]) -> Array:
    """Returns the image of a matrix, or of each in a stack, in a layout such as "nz", "scale-zz" or "128x4".

    The image has the padded shape, and 4-bit types two to a byte. Of a Scaled it is that of the codes.
    pad_rows and pad_cols pad to a multiple first. c0 is the length of a fractal's line, and stride the leading
    dimension of "nd" or "dn". repeat_first pads fractal scales with their first line.
    """
    plain: Any = x._views()[0].result() if isinstance(x, Scaled) else x
    src: View = View.of(plain, "x", host=True)
    name, own = _arguments(src.shape, layout, options)
    one = c.Matrix(None, 0, src.type.name.encode(), *sides(src.shape))
    described = c.Matrix()
    c.call("describe_image", described, one, name, c.LayoutOptions(**options))
    image = src.place.new(type_of(described.type.decode()), (*src.shape[:-2], described.rows, described.cols))
    if own.batch:
        m = image.matrix()
        c.run("pack", ctypes.c_void_p(m.data), ctypes.c_size_t(m.size), src.matrix(), name, own)
    return cast(Array, _place_of(plain, src).take(image.array))


def unpack(
    image: Array, layout: str, shape: Sequence[int], type: Any = None, **options: Unpack[LayoutOptions]
) -> Array | Any:
    """Undoes pack, for elements of that shape. Only the image's bytes count, and its padding is ignored.

    type is that of the elements, by default the image's dtype. Give "e2m1" for FP4 one to a byte, or "e2m1x2".
    """
    src = View.of(image, "the image", host=True)
    if src.pitch() != src.type.items(src.shape or (1,))[-1] * src.type.size:
        src = src.dense()
    t = src.type if type is None else type_of(type)
    elements = tuple(c.integer(side, "a dimension") for side in shape)
    dst, m = src.place.new(t, elements), src.matrix()
    name, own = _arguments(elements, layout, options)
    if own.batch:
        c.run("unpack", dst.matrix(), ctypes.c_void_p(m.data), ctypes.c_size_t(m.size), name, own)
    dst.array = _place_of(image, src).take(dst.array)
    return dst.result()
