"""Block-scaled arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, Generic, TypedDict, Unpack

import numpy as np

from . import _library as c
from ._arrays import Array, Codes, Place, Shape, Type, View, address_of, describe, place_of, type_of, typed

Block = tuple[int | None, int | None]


def block_text(block: Block | str | None) -> str | None:
    if block is None or isinstance(block, str):
        return block
    rows, cols = ("whole" if side is None else c.integer(side, "a block's side", 1) for side in block)
    return f"{rows}x{cols}"


def block_of(x: c.Operand) -> Block:
    rows, cols = x.block_rows, x.block_cols
    return None if rows == c.WHOLE else rows, None if cols == c.WHOLE else cols


def sides(shape: Shape) -> tuple[int, int]:
    """Returns the rows and columns of one matrix of a stack. A vector is a row."""
    rows, cols = (1, 1, *shape)[-2:]
    return rows, cols


def indices(stack: Shape) -> list[Shape]:
    return list(itertools.product(*map(range, stack)))


def describe_format(format: str, shape: Shape, block: Block | str | None) -> c.Operand:
    x = describe(format, *sides(shape), block_text(block))
    if not x.scales.type:
        raise TypeError(f"{format} is a type with no scales, and not a format such as mxfp8; lowp.convert makes it")
    return x


class Scaled(Generic[Array]):
    """Codes whose blocks share a scale. An element's value is its code times its scale and the global scale.

    Blocks lie in the last two dimensions, and start afresh in each matrix of a stack.
    """

    codes: Array
    """Four-bit codes are two to a byte, the first in the low nibble, unless they were given unpacked."""
    scales: Array
    format: str
    block: Block
    """The rows and columns that share a scale. None is all of them."""
    shape: Shape
    """That of the elements."""
    global_scale: float | tuple[float, ...]
    """One number, or one for each matrix of a stack."""
    global_divides: bool
    _types: tuple[Type, Type]

    def __init__(
        self,
        codes: Array | Codes[Array],
        scales: Array,
        format: str,
        *,
        block: Block | str | None = None,
        global_scale: float | Sequence[float] = 1.0,
        global_divides: bool = False,
    ) -> None:
        """Wraps codes and scales that exist, with no copy. Either may be uint8, as the format stores them.

        With no block it is the likeliest one for the shape of the scales, so padded scales need it.
        """
        usual = describe_format(format, (), block)
        element, scale = usual.codes.type.decode(), usual.scales.type.decode()
        own, own_scales = _as_type(codes, element, "codes"), _as_type(scales, scale, "scales")
        self.codes, self.scales, self.format, self.shape = own.array, own_scales.array, format, own.shape
        self._types = own.type, own_scales.type
        numbers = np.ravel(global_scale.tolist() if hasattr(global_scale, "tolist") else global_scale).tolist()
        if len(numbers) not in (1, math.prod(self.shape[:-2])):
            raise ValueError(f"there are {len(numbers)} global scales for codes of the shape {self.shape}")
        self.global_scale = float(numbers[0]) if len(set(numbers)) == 1 else tuple(map(float, numbers))
        self.global_divides = bool(global_divides)
        if block is None:
            usual = c.Operand.from_buffer_copy(usual)
            usual.codes.rows, usual.codes.cols = sides(self.shape)
            usual.scales.rows, usual.scales.cols = sides(self._views()[1].shape)
            c.call("guess_block", usual)
        self.block = block_of(usual)

    def __repr__(self) -> str:
        return f"<lowp.Scaled {self.format}, shape {self.shape}, block {block_text(self.block)}>"

    def __getitem__(self, index: int) -> Scaled[Array]:
        """Returns one entry of a stack, such as an expert's weights, with no copy."""
        if len(self.shape) < 3:
            raise IndexError(f"only a stack can be indexed, and the shape is {self.shape}")
        index = range(self.shape[0])[c.integer(index, "the index", -c.WHOLE)]
        codes, scales = (view[index,] for view in self._views())
        each = np.broadcast_to(self.global_scale, math.prod(self.shape[:-2])).reshape(self.shape[0], -1)[index]
        return Scaled(
            codes.result(), scales.array, self.format,
            block=self.block, global_scale=each.tolist(), global_divides=self.global_divides,
        )  # fmt: skip

    def dequantize(
        self, to: Any = "f32", *, round: str | None = None, saturate: bool = False, seed: int = 0, workers: int = 0
    ) -> Array | Any:
        """Returns each code times its scale, rounded once to a type, as the same kind of array as the codes.

        Unless the type is "f64", a global scale is first folded into each block's in float32, as NVFP4's libraries do.
        """
        src = Stack(self)
        place = place_of([src.codes, src.scales])
        dst = place.new(type_of(to), self.shape)
        for index, operand, offset in src.parts():
            part, options = dst[index], c.ConvertOptions(round=round, saturate=saturate, seed=seed, offset=offset)
            c.run("dequantize", part.matrix(), operand, options, workers=workers, stream=place.stream())
        return dst.result()

    def _views(self, host: bool = False) -> tuple[View, View]:
        """Returns the codes, and the scales as one matrix for each of theirs."""
        codes = View.of(Codes(self.codes, self._types[0].name, self.shape[-1] if self.shape else None), "codes", host)
        scales = View.of(Codes(self.scales, self._types[1].name), "scales", host)
        stack = self.shape[:-2]
        if scales.shape[: len(stack)] != stack or len(scales.shape) > len(stack) + 2:
            if math.prod(scales.shape) != 1:
                raise ValueError(f"scales of the shape {scales.shape} do not go with codes of {self.shape}")
            return codes, scales.reshape((1, 1)).broadcast(stack)
        own: Shape = scales.shape[len(stack) :]
        for_each_row = own == sides(self.shape)[:1]
        return codes, scales.reshape(stack + ((*own, 1) if for_each_row else sides(own)))


def _as_type(x: Any, name: str, what: str) -> View:
    """Takes bytes as codes of a format's type, and anything else only if it has that type or may stand for it."""
    view = View.of(x, what)
    if view.type.name == "u8" and not isinstance(x, Codes):
        return View.of(Codes(view.array, name), what)
    if view.type.name not in (name, name.removesuffix("x2"), *(("bf16", "f16") if name == "f32" else ())):
        raise TypeError(f"the {what} are {view.type.name}, and the format has {name}")
    return view


class Stack:
    """A Scaled as operands of lowp.h, which are valid while it lives."""

    def __init__(self, x: Scaled[Any], host: bool = False) -> None:
        self.x, self.keep = x, list[View]()
        self.codes, self.scales = x._views(host)
        self.indices: list[Shape] = indices(x.shape[:-2])

    def operand(self, index: Shape, block_rows: int | None = None) -> c.Operand:
        """Returns the matrix at an index."""
        x = self.x
        self.keep += [self.codes[index], self.scales[index]]
        rows, cols = (c.WHOLE if side is None else side for side in x.block)
        scale = x.global_scale
        if isinstance(scale, tuple):
            scale = scale[np.ravel_multi_index(index, x.shape[:-2])] if scale else 1.0
        way = c.GLOBAL_DIVIDES if x.global_divides else c.GLOBAL_MULTIPLIES
        return c.Operand(self.keep[-2].matrix(), self.keep[-1].matrix(), block_rows or rows, cols, way, scale)

    def flat(self) -> c.Operand | None:
        """Returns all the rows as one matrix, if the blocks and the global scale carry on from each to the next."""
        if len(self.x.shape) < 3:
            return self.operand(())
        rows = sides(self.x.shape)[0]
        block_rows = max(min(self.x.block[0] or rows, rows), 1)
        even = self.scales.shape[-2] * block_rows == rows and not isinstance(self.x.global_scale, tuple)
        return self.operand((), block_rows) if even else None

    def parts(self, by_rows: bool = False) -> list[tuple[Shape, c.Operand, int]]:
        """Returns the fewest matrices that cover it, each with its index and the number of elements before it.

        With by_rows, a stack is one matrix only if its blocks are one row high.
        """
        flat = None if by_rows and self.x.block[0] != 1 else self.flat()
        if flat is not None:
            return [((), flat, 0)]
        each = math.prod(self.x.shape[-2:])
        return [(index, self.operand(index), i * each) for i, index in enumerate(self.indices)]


def new_scaled(place: Place, format: str, shape: Shape, described: c.Operand) -> Scaled[Any]:
    """Allocates a stack of matrices that are each as described."""
    codes = place.new(type_of(described.codes.type.decode()), shape)
    scale_shape = (*shape[:-2], described.scales.rows, described.scales.cols)
    scales = place.new(type_of(described.scales.type.decode()), scale_shape[len(scale_shape) - len(shape) :])
    x: Scaled[Any] = Scaled.__new__(Scaled)  # its checks would be half of a small call's time
    x.codes, x.scales, x.shape, x._types = codes.array, scales.array, shape, (codes.type, scales.type)
    x.format, x.block, x.global_scale, x.global_divides = format, block_of(described), 1.0, False
    return x


def take_globals(x: Scaled[Any], written: Sequence[c.Operand]) -> None:
    """Gives x the global scales that lowp has set in its matrices."""
    scales = tuple(m.global_scale if m.global_ else 1.0 for m in written) or (1.0,)
    x.global_scale = scales[0] if len(set(scales)) == 1 else scales
    x.global_divides = any(m.global_ == c.GLOBAL_DIVIDES for m in written)


class QuantizeOptions(TypedDict, total=False):
    rule: str | None
    profile: str | None
    search: bool
    amax: float | None
    global_scale: float | None
    round: str | None
    seed: int


def quantizer(options: QuantizeOptions, offset: int = 0) -> c.QuantizeOptions:
    check_keywords(options, QuantizeOptions)
    for name in ("amax", "global_scale"):
        value: Any = options.get(name)
        if value is not None and not value > 0:  # in C, zero is no value
            raise ValueError(f"{name} is {value}, and must be positive")
    return c.QuantizeOptions(**options, offset=offset)


def check_keywords(options: Any, known: type) -> None:
    for name in options.keys() - known.__annotations__.keys():
        raise TypeError(
            f"got an unexpected keyword argument {name!r}; the options are {', '.join(known.__annotations__)}"
        )


def quantize(
    x: Array | Codes[Array],
    to: str,
    *,
    block: Block | str | None = None,
    offset: int = 0,
    workers: int = 0,
    **options: Unpack[QuantizeOptions],
) -> Scaled[Array]:
    """Returns x in a block-scaled format, such as "mxfp8", "mxfp4", "nvfp4" or "scaled-e4m3".

    block replaces the format's usual one: (32, 1) or "32x1", or "row", "column" or "tensor".
    rule is "floor", "ceil", "rceil" or "even", for E8M0 scales. profile names a library whose quantiser to match.
    search chooses each scale by least squared error.
    amax is the tensor's largest magnitude, for NVFP4 and for one scale a tensor; global_scale is that scale itself.
    round, seed and offset are as in convert.
    A stack has one global scale if its blocks are one row high, and otherwise one for each matrix.
    """
    src = typed(x, "x")
    if not src.shape:
        src = src.reshape((1,))
    place, described = src.place, describe_format(to, src.shape, block)
    result = new_scaled(place, to, src.shape, described)
    if len(src.shape) < 3:
        # One new matrix is just as described, and a Stack would be half of a small call's time.
        whole = c.Operand.from_buffer_copy(described)
        whole.codes.data, whole.scales.data = address_of(result.codes), address_of(result.scales)
        whole.codes.on_device = whole.scales.on_device = place.on_card
        parts: list[tuple[Shape, c.Operand, int]] = [((), whole, 0)]
    else:
        dst = Stack(result)
        parts = dst.parts(by_rows=True)
    for index, operand, before in parts:
        part = src[index]
        own = quantizer(options, offset + before)
        c.run("quantize", operand, part.matrix(), own, workers=workers, stream=place.stream())
    take_globals(result, [operand for _, operand, _ in parts])
    return result
