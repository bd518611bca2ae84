"""lowp.h in ctypes: its structs, and a call that raises its errors."""

import ctypes
import functools
import operator
import os
import shutil
import threading
from ctypes import POINTER, c_char_p, c_double, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from . import _native

WHOLE = 2**63 - 1
GLOBAL_NONE, GLOBAL_MULTIPLIES, GLOBAL_DIVIDES = range(3)


def text(value: object, what: str) -> bytes:
    """Returns a name for C, which would take a NUL for its end."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    if "\0" in value:
        raise ValueError(f"{what} has a NUL character")
    return os.fsencode(value)


def integer(value: Any, what: str, least: int = 0, most: int = WHOLE) -> int:
    """Returns a number for C, since ctypes drops the bits that do not fit."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {type(value).__name__}") from None
    if not least <= number <= most:
        raise ValueError(f"{what} is {number}, and must be from {least} to {most}")
    return number


def _fields(*groups: tuple[str, Any]) -> list[tuple[str, Any]]:
    return [(name, kind) for names, kind in groups for name in names.split()]


class Matrix(ctypes.Structure):
    _fields_ = _fields(
        ("data", c_void_p), ("size", c_size_t), ("type", c_char_p), ("rows cols stride on_device", c_int64)
    )


class Operand(ctypes.Structure):
    _fields_ = _fields(("codes scales", Matrix), ("block_rows block_cols global_", c_int64), ("global_scale", c_double))


class _Sized(ctypes.Structure):
    """A struct of options. It checks the values that it is made from, and None is a field's default."""

    def __init__(self, **values: Any) -> None:
        self.size = ctypes.sizeof(self)
        kinds = _kinds(type(self))
        for name, value in values.items():
            if value is None:
                continue
            if kinds[name] is c_char_p:
                value = text(value, name)
            elif kinds[name] is c_uint64:
                value = integer(value, name, most=2**64 - 1)
            elif name in ("saturate", "truncates"):
                value = 1 if value else -1
            elif kinds[name] is c_int64:
                value = integer(value, name)
            elif kinds[name] is c_double:
                value = float(value)
            setattr(self, name, value)


@functools.cache
def _kinds(struct: type[ctypes.Structure]) -> dict[str, Any]:
    return {field[0]: field[1] for field in struct._fields_}


_SIZE, _RANDOM = ("size", c_size_t), ("seed offset", c_uint64)


class Context(ctypes.Structure):
    _fields_ = _fields(
        _SIZE, ("workers", c_int64), ("interrupted argument", c_void_p), ("device", c_int64), ("stream", c_void_p)
    )


class ConvertOptions(_Sized):
    _fields_ = _fields(
        _SIZE, ("round", c_char_p), ("saturate", c_int64), _RANDOM, ("profile", c_char_p), ("valid", POINTER(c_int64))
    )


class QuantizeOptions(_Sized):
    _fields_ = _fields(
        _SIZE, ("rule profile", c_char_p), ("search", c_int64), ("amax global_scale", c_double), ("round", c_char_p),
        _RANDOM,
    )  # fmt: skip


class MatmulOptions(_Sized):
    _fields_ = _fields(
        _SIZE, ("trans_a trans_b", c_int64), ("accumulate", c_char_p), ("alpha", POINTER(c_double)), ("beta", c_double),
        ("c bias row_scale col_scale zero_point", Matrix), ("epilogue round", c_char_p), ("saturate", c_int64),
        ("seed", c_uint64), ("b_count", c_int64), ("groups group_counts", Matrix),
        ("group_align group_stride", c_int64),
    )  # fmt: skip


class ProbeOptions(_Sized):
    _fields_ = _fields(_SIZE, ("bits", c_int64), ("seed", c_uint64), ("rule profile", c_char_p))


class CheckOptions(_Sized):
    _fields_ = _fields(_SIZE, ("equal acc_bits promote truncates tf32 worst", c_int64))


class IdentifyOptions(_Sized):
    _fields_ = _fields(_SIZE, ("samples", c_int64))


class LayoutOptions(_Sized):
    _fields_ = _fields(_SIZE, ("pad_rows pad_cols c0 stride batch repeat_first", c_int64))


class ReadOptions(_Sized):
    _fields_ = _fields(_SIZE, ("type", c_char_p), ("index", POINTER(c_int64)), ("indices", c_int64))


def _copy_in_memory(path: str) -> str:
    """Returns the name of a copy of a file. It is never closed, so that no later copy has the same name."""
    copy = ctypes.CDLL(None, use_errno=True).memfd_create(b"liblowp.so", 1)  # MFD_CLOEXEC; conda's os module lacks it
    if copy < 0:
        raise OSError(ctypes.get_errno(), "cannot load lowp again after a fork")
    with open(path, "rb") as src, open(copy, "wb", closefd=False) as dst:
        shutil.copyfileobj(src, dst)
    return f"/proc/self/fd/{copy}"


class _Loader:
    """Loads the library on first use, so that importing lowp starts no thread.

    Go's runtime does not survive a fork. The child loads a copy of the file, which starts a runtime of its own.
    """

    def __init__(self) -> None:
        self.used = False
        self.forget()
        os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        self.library: ctypes.CDLL | None = None
        self.lock = threading.RLock()

    def load(self) -> ctypes.CDLL:
        with self.lock:
            if self.library is None:
                path = os.path.join(os.path.dirname(__file__), "liblowp.so")
                if self.used:
                    path = _copy_in_memory(path)
                self.used = True
                library = ctypes.CDLL(path)
                library.lowp_message.restype = library.lowp_json.restype = c_char_p
                self.library = library
            return self.library


_loader = _Loader()


def function(name: str) -> Any:
    return getattr(_loader.library or _loader.load(), "lowp_" + name)


_ERRORS: dict[int, type[BaseException]] = {
    2: ValueError,
    3: TypeError,
    4: ValueError,
    5: ValueError,
    6: ValueError,
    7: NotImplementedError,
    8: FileNotFoundError,
    9: OSError,
    10: MemoryError,
}
_OK, _WRONG = 0, 1
_SILENT = {"convert", "quantize", "dequantize", "matmul"}  # they have no text, and must be quick


class Reply(NamedTuple):
    wrong: bool
    message: str
    json: bytes


_NOTHING = Reply(False, "", b"")


def call(name: str, *arguments: Any, raised: list[BaseException] | None = None) -> Reply:
    """Calls a function of lowp.h without the GIL. Structs go by address, and numbers must be of ctypes."""
    status = function(name)(*[ctypes.byref(a) if isinstance(a, ctypes.Structure) else a for a in arguments])
    if raised:
        raise raised.pop()
    if status == _OK and name in _SILENT:
        return _NOTHING
    message = function("message")().decode(errors="backslashreplace")
    if status > _WRONG:
        raise _ERRORS.get(status, RuntimeError)(message)
    return Reply(status == _WRONG, message, function("json")())


def run(name: str, *arguments: Any, workers: int = 0, stream: tuple[int, int] = (0, 0)) -> Reply:
    """Calls a function that takes a context, and so answers Ctrl-C. A stream is a card and a cudaStream_t."""
    context = Context(ctypes.sizeof(Context), integer(workers, "workers"), None, None, *stream)
    raised: list[BaseException] = []
    if threading.current_thread() is threading.main_thread():  # no other runs signal handlers
        context.interrupted, context.argument = _native.INTERRUPTED, id(raised)
    return call(name, context, *arguments, raised=raised)
