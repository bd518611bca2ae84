"""Reading checkpoints."""

from __future__ import annotations

import ctypes
import json
import os
import warnings
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Self

from . import _library as c
from ._arrays import Place, Shape, name_of, type_of
from ._scaled import Stack, new_scaled, take_globals


class Checkpoint(Mapping[str, Any]):
    """The tensors of a .npy, .npz, safetensors or GGUF file, or of a model's folder. Each is read when it is asked for.

    A quantised weight is a Scaled, a type with no dtype is Codes, and anything else is an array.
    Those are numpy's, or with a device such as "cpu" or "cuda", torch's.
    """

    def __init__(self, path: str | os.PathLike[str], *, device: Any = None) -> None:
        self._path, self._place = c.text(os.path.abspath(os.fsdecode(path)), "the path"), Place.named(device)
        reply = self._open()
        self._names = dict.fromkeys(tensor["name"] for tensor in json.loads(reply.json)["tensors"])
        for warning in reply.message.splitlines():
            warnings.warn(warning, stacklevel=2)

    def _open(self) -> c.Reply:
        self._file, self._process = ctypes.c_int64(), os.getpid()
        reply = c.call("open", ctypes.byref(self._file), self._path)
        self._close = weakref.finalize(self, _close, self._file, self._process)
        return reply

    def close(self) -> None:
        """Closes the files. What was read stays valid."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Any:
        return self._read(name)

    def __reduce__(self) -> Any:
        raise TypeError("an open Checkpoint cannot be pickled or copied; open it in each process")

    def _read(self, name: str, type: Any = None) -> Any:
        if not self._close.alive:
            raise ValueError("the checkpoint is closed")
        if self._process != os.getpid():  # a fork's child has a library of its own
            self._open()
        tensor, typed = (self._file, c.text(name, "the name")), None if type is None else name_of(type)

        def options(index: Shape = ()) -> c.ReadOptions:
            return c.ReadOptions(type=typed, index=(ctypes.c_int64 * len(index))(*index), indices=len(index))

        described, host = c.Operand(), self._place.host()
        try:
            about = json.loads(c.call("describe_tensor", described, *tensor, options()).json)
        except FileNotFoundError as error:
            raise error if name in self._names else KeyError(str(error)) from None
        shape = tuple(about["shape"])
        if not described.scales.type:
            plain = host.new(type_of(described.codes.type.decode()), shape)
            c.run("read", c.Operand(plain.matrix()), *tensor, options())
            plain.array = self._place.take(plain.array)
            return plain.result()
        if 0 not in shape[:-2]:
            c.call("describe_tensor", described, *tensor, options((0,) * len(shape[:-2])))
        scaled = new_scaled(host, about["format"], shape, described)
        stack = Stack(scaled)
        operands = [stack.operand(index) for index in stack.indices]
        for index, operand in zip(stack.indices, operands, strict=True):
            c.run("read", operand, *tensor, options(index))
        take_globals(scaled, operands)
        scaled.codes, scaled.scales = self._place.take(scaled.codes), self._place.take(scaled.scales)
        return scaled


def _close(file: ctypes.c_int64, process: int) -> None:
    if process == os.getpid():
        c.call("close", file)


def load(path: str | os.PathLike[str], name: str = "", *, type: Any = None, device: Any = None) -> Any:
    """Returns one tensor of a Checkpoint. A file with only one needs no name.

    type takes the stored bits as codes of that type, as for an array that was saved from ml_dtypes.
    """
    with Checkpoint(path, device=device) as checkpoint:
        return checkpoint._read(name, type)
