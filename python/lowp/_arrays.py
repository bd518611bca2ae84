"""numpy arrays and torch tensors as matrices of lowp.h, and new ones of the same kind."""

from __future__ import annotations

import functools
import importlib
import itertools
import math
import sys
from ctypes import c_int64
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import ml_dtypes  # noqa: F401 (it gives numpy the names in _DTYPES)
import numpy as np
from numpy.typing import NDArray

from . import _library as c
from . import _native

if TYPE_CHECKING:
    import torch

Array = TypeVar("Array", NDArray[Any], "torch.Tensor")
Shape = tuple[int, ...]

# The names that numpy, ml_dtypes and torch have for lowp's types. lowp reads each as its own.
_DTYPES = {
    **{f"{name[0]}{bits}": f"{name}{bits}" for name in ("int", "uint") for bits in (4, 8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{name: f"float8_{name}" for name in ("e5m2", "e4m3fnuz", "e5m2fnuz", "e4m3b11fnuz", "e3m4")},
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "float8_e4m3": "float8_e4m3",
    "e8m0": "float8_e8m0fnu",
    "e2m3": "float6_e2m3fn",
    "e3m2": "float6_e3m2fn",
    "e2m1": "float4_e2m1fn",
    "e2m1x2": "float4_e2m1fn_x2",
}


class Type(NamedTuple):
    name: str  # lowp's own
    size: int  # of an array's item
    packed: bool  # an item holds two elements

    def items(self, shape: Shape) -> Shape:
        """Returns the shape of the array that holds elements of that shape."""
        return (*shape[:-1], (shape[-1] + 1) // 2) if self.packed and shape else shape


def name_of(to: Any) -> str:
    """Returns the name of a type or a format that is given as a name or a dtype."""
    if isinstance(to, str):
        return to
    if to is None:
        raise TypeError("None is no type")
    if type(to).__module__ == "torch":
        return str(to)
    if not np.dtype(to).isnative:
        raise TypeError(f"{np.dtype(to)} is not in the machine's byte order")
    return str(np.dtype(to).name)


@functools.lru_cache(1024)
def describe(name: str, rows: int, cols: int, block: str | None = None) -> c.Operand:
    """Returns the types, shapes and block of an operand. Callers share the result, and must not change it."""
    x = c.Operand()
    sides = (c_int64(c.integer(side, "a dimension")) for side in (rows, cols))
    c.call("describe", x, c.text(name, "the type"), *sides, None if block is None else c.text(block, "block"))
    return x


@functools.lru_cache(1024)
def type_of(to: Any) -> Type:
    name = name_of(to)
    pair = describe(name, 1, 2)
    if pair.scales.type:
        raise TypeError(f"{name} is a block-scaled format and not a type; lowp.quantize makes it")
    return Type(pair.codes.type.decode(), max(pair.codes.size // 2, 1), pair.codes.size == 1)


@dataclass(frozen=True, eq=False)
class Codes(Generic[Array]):
    """An array whose bits are codes of a type that its dtype does not give, such as "hif8".

    A result is one of these if its type has no dtype, so that its codes are never taken for numbers.
    In a packed type such as "e2m1x2" each byte has two codes, and cols says if a row has an odd number.
    """

    codes: Array
    type: str
    cols: int | None = None


class Place(NamedTuple):
    """Where arrays are made: by torch on a device, or by numpy if that is None."""

    device: Any = None

    @staticmethod
    def named(device: Any) -> Place:
        return Place(None if device is None else importlib.import_module("torch").device(device))

    @property
    def on_card(self) -> bool:
        return self.device is not None and self.device.type == "cuda"

    def host(self) -> Place:
        return Place.named(None if self.device is None else "cpu")

    def stream(self) -> tuple[int, int]:
        """Returns the card and torch's current stream on it."""
        if not self.on_card:
            return 0, 0
        cuda = sys.modules["torch"].cuda
        if cuda.is_current_stream_capturing():
            raise RuntimeError("lowp's calls cannot be captured in a CUDA graph")
        stream = cuda.current_stream(self.device)
        return stream.device.index, stream.cuda_stream

    def dtype(self, t: Type) -> Any:
        """Returns the dtype for a type, or None. torch's of 4-bit integers can hold nothing."""
        name = _DTYPES.get(t.name, "")
        if self.device is None:
            return np.dtype(name) if name in np.sctypeDict else None
        return None if t.name in ("i4", "u4") else getattr(sys.modules["torch"], name, None)

    def new(self, t: Type, shape: Shape, zeros: bool = False) -> View:
        """Returns a new array, of unsigned codes if there is no dtype for the type."""
        dtype = self.dtype(t)
        if self.device is None:
            return View(
                (np.zeros if zeros else np.empty)(t.items(shape), f"u{t.size}" if dtype is None else dtype), t, shape
            )
        torch = sys.modules["torch"]
        tensor = torch.empty(t.items(shape), dtype=dtype or getattr(torch, f"uint{8 * t.size}"), device=self.device)
        if zeros:
            tensor.view(_torch_bits(t.size)).zero_()
        return View(tensor, t, shape)

    def take(self, array: Any) -> Any:
        """Returns an array of the host's kind in this place."""
        return array if self.device is None else _moved(array, lambda bits: bits.to(self.device))


@functools.cache
def _is_bool(dtype: Any) -> bool:
    return str(dtype) in ("bool", "torch.bool")


def address_of(array: Any) -> int:
    return _native.address(array) if isinstance(array, np.ndarray) else int(array.data_ptr())


def stored_bytes(tensor: Any) -> int:
    """Returns the bytes from a tensor's first element to the end of its storage, which FSDP, for one, may shrink."""
    return int(max(tensor.untyped_storage().nbytes() - tensor.storage_offset() * tensor.itemsize, 0))


def _torch_bits(size: int) -> Any:
    return getattr(sys.modules["torch"], f"int{8 * size}")


def _moved(array: Any, move: Any) -> Any:
    """Copies an array in some way. torch lacks most operations for narrow floats, so it moves their bits."""
    if isinstance(array, np.ndarray):
        return move(array)
    return move(array.view(_torch_bits(array.element_size()))).view(array.dtype)


class View:
    """An array, with the type and the shape of its elements."""

    __slots__ = ("array", "shape", "type")

    def __init__(self, array: Any, t: Type, shape: Shape) -> None:
        self.array, self.type, self.shape = array, t, shape

    @staticmethod
    def of(x: Any, what: str, host: bool = False) -> View:
        """Takes an argument. With host, a tensor on any device is copied to the host."""
        codes = x if isinstance(x, Codes) else None
        array = _checked(codes.codes if codes else x, what, host)
        t = type_of(codes.type if codes else "u8" if _is_bool(array.dtype) else array.dtype)
        if t.size != array.itemsize:
            raise TypeError(f"{what} has items of {array.itemsize} bytes, and {t.name} needs {t.size}")
        shape = tuple(array.shape)
        elements = (*shape[:-1], 2 * (shape[-1] if shape else 1)) if t.packed else shape
        if codes and codes.cols is not None:
            elements = (*shape[:-1], c.integer(codes.cols, "cols"))
            if t.items(elements) != shape:
                raise ValueError(f"{what} has the shape {shape}, which is not rows of {codes.cols} codes of {t.name}")
        return View(array, t, elements)

    @property
    def place(self) -> Place:
        return Place(None if isinstance(self.array, np.ndarray) else self.array.device)

    @property
    def strides(self) -> Shape:
        """Returns the array's strides in bytes."""
        if isinstance(self.array, np.ndarray):
            return self.array.strides
        return tuple(s * self.type.size for s in self.array.stride())

    def result(self) -> Any:
        """Returns the array, as Codes if its dtype does not say what it holds."""
        odd = self.type.packed and bool(self.shape) and self.shape[-1] % 2 == 1
        if odd or self.place.dtype(self.type) is None:
            return Codes(self.array, self.type.name, self.shape[-1] if odd else None)
        return self.array

    def __getitem__(self, index: Shape) -> View:
        return View(self.array[(*index, ...)], self.type, self.shape[len(index) :]) if index else self

    def reshape(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        return View(_moved(self.array, lambda a: a.reshape(self.type.items(shape))), self.type, shape)

    def permute(self, axes: Shape) -> View:
        array = self.array.transpose(axes) if isinstance(self.array, np.ndarray) else self.array.permute(axes)
        return View(array, self.type, tuple(self.shape[axis] for axis in axes))

    def broadcast(self, leading: Shape) -> View:
        """Repeats a matrix or a stack, with no copy."""
        shape = leading + self.shape[-2:]
        broadcast_to = np.broadcast_to if isinstance(self.array, np.ndarray) else type(self.array).broadcast_to
        return View(broadcast_to(self.array, self.type.items(shape)), self.type, shape)

    def pitch(self) -> int | None:
        """Returns the bytes from each row to the next, or None if lowp cannot use the array as it lies."""
        array, size = self.array, self.type.size
        items: Shape = tuple(array.shape) or (1,)
        row = items[-1] * size
        if 0 in items:
            return row
        if address_of(self.array) % size:
            return None
        if array.flags.c_contiguous if isinstance(array, np.ndarray) else array.is_contiguous():
            return row
        strides = self.strides
        outer = [(n, s) for n, s in zip(items[:-1], strides, strict=False) if n > 1]
        pitch = outer[-1][1] if outer else row
        evenly = all(s == n * inner for (_, s), (n, inner) in itertools.pairwise(outer))
        adjacent = items[-1] == 1 or strides[-1] == size
        return pitch if evenly and adjacent and pitch >= row and pitch % size == 0 else None

    def dense(self) -> View:
        """Returns a copy with no gaps."""
        copy = self.place.new(self.type, self.shape)
        if isinstance(self.array, np.ndarray):
            copy.array.view(f"u{self.type.size}")[...] = self.array.view(f"u{self.type.size}")
        else:
            bits = _torch_bits(self.type.size)
            copy.array.view(bits).copy_(self.array.view(bits).reshape(copy.array.shape))
        return copy

    def matrix(self) -> c.Matrix:
        """Returns the matrix whose rows run along the last dimension. It is valid while this View lives."""
        pitch = self.pitch()
        if pitch is None:
            self.array = self.dense().array
            return self.matrix()
        t, rows, cols = self.type, math.prod(self.shape[:-1]), self.shape[-1] if self.shape else 1
        size = (rows - 1) * pitch + t.items((cols,))[0] * t.size if rows and cols else 0
        on_card = False
        if not isinstance(self.array, np.ndarray):
            on_card, size = self.array.is_cuda, min(size, stored_bytes(self.array))
        stride = pitch * 2 if t.packed else pitch // t.size
        return c.Matrix(address_of(self.array), size, t.name.encode(), rows, cols, stride, on_card)


def _checked(x: Any, what: str, host: bool) -> Any:
    """Returns a plain array or tensor with x's values, or refuses x."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(x, torch.Tensor):
        if isinstance(x, np.ndarray) and hasattr(x, "mask") or hasattr(x, "dequantize"):
            raise TypeError(f"{what} is a {type(x).__name__}, where only a plain array will do")
        array = np.asarray(x)
        return array if array.dtype.isnative else array.byteswap().view(array.dtype.newbyteorder())
    special = type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if special or x.layout != torch.strided or x.is_nested or x.is_quantized:
        raise TypeError(f"{what} is a {type(x).__name__} that is not a dense array of its values")
    if x.is_meta or not (host or x.is_cpu or x.is_cuda):
        raise TypeError(f"{what} is on the device {x.device}, and must be on the CPU or on CUDA")
    if type(x) is not torch.Tensor or x.requires_grad or x.is_neg():
        x = x.detach().as_subclass(torch.Tensor).resolve_neg()
    return _moved(x, lambda bits: bits.cpu()) if host and not x.is_cpu else x


def typed(x: Any, what: str, host: bool = False) -> View:
    """Takes an argument as View.of does, but refuses uint8 and uint16, which often hold codes and not numbers."""
    view = View.of(x, what, host)
    if view.type.name in ("u8", "u16") and not isinstance(x, Codes) and not _is_bool(view.array.dtype):
        name = view.type.name
        raise TypeError(
            f'{what} is {view.array.dtype}, which may hold codes: give lowp.Codes(x, TYPE), with "{name}" for numbers'
        )
    return view


def place_of(views: list[View]) -> Place:
    """Returns where a result goes: with the tensors on a card if there are any, else with any tensor."""
    places = {view.place for view in views}
    cards = [place for place in places if place.on_card]
    if len(cards) > 1:
        raise ValueError(f"the tensors are on several cards: {sorted(str(card.device) for card in cards)}")
    return (cards or [place for place in places if place.device is not None] or [Place()])[0]
