"""Matrix products."""

from __future__ import annotations

import ctypes
import math
from typing import Any, TypedDict, Unpack

import numpy as np

from . import _library as c
from ._arrays import Array, Codes, Shape, View, place_of, type_of, typed
from ._convert import convert
from ._scaled import Scaled, Stack, check_keywords, indices


class ProductOptions(TypedDict, total=False):
    trans_a: bool
    trans_b: bool
    accumulate: str | None
    alpha: float | None
    beta: float | None
    c: Any
    bias: Any
    row_scale: Any
    col_scale: Any
    zero_point: Any
    epilogue: str | None
    round: str | None
    saturate: bool
    seed: int
    groups: Any
    group_counts: Any
    group_align: int | None
    group_stride: int | None


class _Side:
    """A or B: a matrix, a stack of them or a vector, plain or scaled."""

    def __init__(self, x: Any, what: str, trans: bool, integers: bool, host: bool) -> None:
        self.stack = Stack(x, host) if isinstance(x, Scaled) else None
        self.view = self.stack.codes if self.stack else (View.of if integers else typed)(x, what, host)
        self.keep = [self.view, self.stack.scales] if self.stack else [self.view]
        self.what, self.trans, self.shape = what, bool(trans), self.view.shape
        if not self.shape:
            raise ValueError(f"{what} is a scalar, and must be a vector, a matrix or a stack")
        self.vector = len(self.shape) == 1
        if self.vector:  # it is a row, which runs along K
            self.trans, self.shape = what == "B", (1, *self.shape)
        self.leading = self.shape[:-2]
        self.rows, self.cols = self.shape[-2:][:: -1 if self.trans else 1]  # as it enters the product

    def flip(self) -> None:
        """Takes the same values from the transposed view, if they are plain and not packed."""
        if not self.stack and not self.vector and not self.view.type.packed:
            n = len(self.shape)
            self.view, self.trans = self.view.permute((*range(n - 2), n - 1, n - 2)), not self.trans

    def avoid_copy(self) -> None:
        """Lets lowp see x.T as x, transposed."""
        first = (0,) * len(self.leading)
        if 0 not in self.leading and self.view[first].pitch() is None:
            self.flip()
            if self.view[first].pitch() is None:
                self.flip()

    def operand(self, index: Shape) -> c.Operand:
        if self.stack:
            return self.stack.operand(index)
        self.keep.append(self.view[index])
        return c.Operand(self.keep[-1].matrix())

    def all_rows(self, leading: Shape) -> c.Operand:
        """Returns A's matrices for a batch, one above the other."""
        if self.trans:
            self.flip()
        if self.stack:
            flat = self.stack.flat() if self.leading == leading else None
        else:
            self.view = self.view.reshape(self.shape) if self.vector else self.view
            self.view = self.view.broadcast(leading)
            flat = self.operand(())
        if flat is None or self.trans:
            raise NotImplementedError(
                "a block-scaled or packed A cannot be transposed or repeated in a batch, and its matrices "
                "must share a global scale and end where a block does; multiply them one by one"
            )
        return flat


class Product:
    """The arguments that multiplying and checking share, as structs of lowp.h, which are valid while it lives."""

    def __init__(self, a: Any, b: Any, d_type: str, options: ProductOptions, host: bool = False) -> None:
        check_keywords(options, ProductOptions)
        given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        integers = d_type[0] in "iu" and d_type[1].isdigit() or given.get("accumulate") == "int32"
        self._a = left = _Side(a, "A", given.pop("trans_a", False), integers, host)
        self._b = right = _Side(b, "B", given.pop("trans_b", False), integers, host)
        if left.cols != right.rows:
            hint = f"; they would with trans_b={not right.trans}" if left.cols == right.cols else ""
            raise ValueError(
                f"op(A) is {left.rows}x{left.cols} and op(B) is {right.rows}x{right.cols}, which do not fit{hint}"
            )
        self.grouped = any(name.startswith("group") for name in given)
        leading = self._arrange(given)
        self.shape = (*leading, *(() if left.vector else (left.rows,)), *(() if right.vector else (right.cols,)))
        self.sides = math.prod(leading) * left.rows, right.cols  # of D as one matrix

        if "alpha" in given:
            given["alpha"] = ctypes.pointer(ctypes.c_double(float(given["alpha"])))
        if "c" in given:
            given.setdefault("beta", 1.0)
        self.views = left.keep + right.keep
        for name in given.keys() & {"c", "bias", "row_scale", "col_scale", "zero_point", "groups", "group_counts"}:
            view = (View.of if integers or name.startswith("group") else typed)(_numbers(name, given[name]), name, host)
            if name == "c":
                view = self.as_d(view, "c")
            elif name == "row_scale":
                view = view.reshape((math.prod(view.shape),))
            self.views.append(view)
            given[name] = view.matrix()
        self.options = c.MatmulOptions(trans_a=left.trans, trans_b=right.trans, **given)

    def _arrange(self, given: dict[str, Any]) -> Shape:
        """Sets a and b, and returns the leading dimensions of the result."""
        left, right = self._a, self._b
        leading: Shape
        batch: Shape
        if self.grouped:
            if len(right.leading) != 1 or left.leading not in ((), right.leading):
                raise ValueError(f"groups need a stack B and a matrix A or as many, not {right.shape} and {left.shape}")
            leading, batch = left.leading, right.leading
            if leading:
                given.setdefault("group_stride", left.rows)
        else:
            leading = np.broadcast_shapes(left.leading, right.leading) if right.leading else left.leading
            batch = leading if right.leading else ()
        right.avoid_copy()
        if not leading:
            left.avoid_copy()
        self.a = left.all_rows(leading) if leading else left.operand(())
        # B's matrices repeat along the dimensions that it lacks, with no copy.
        operands = [right.operand(index) for index in indices(right.leading)]
        order = np.broadcast_to(np.arange(len(operands)).reshape(right.leading), batch).ravel() if batch else [0]
        self.b = (c.Operand * len(order))(*(operands[i] for i in order))
        self._keep = operands  # and so the names of their types
        given["b_count"] = len(order) if batch else 0
        if self.grouped and not operands:
            raise ValueError("groups need a B with at least one matrix")
        return leading

    def as_d(self, view: View, what: str) -> View:
        if view.shape != self.shape:
            raise ValueError(f"{what} has the shape {view.shape}, and the product has {self.shape}")
        if view.type.packed and view.shape[-1:] != self.sides[1:]:
            raise ValueError(f"{what} is packed, so B cannot be a vector")
        return view if view.shape[-1:] == self.sides[1:] else view.reshape(self.sides)


def _numbers(name: str, x: Any) -> Any:
    """Takes Python's own floats as float32 for a scale, where lowp refuses float64."""
    if name.endswith("_scale") and isinstance(x, (int, float, list, tuple)):
        return convert(np.asarray(x), "f32")
    return x


def matmul(
    a: Array | Codes[Array] | Scaled[Array],
    b: Array | Codes[Array] | Scaled[Array],
    *,
    out_type: Any = "f32",
    workers: int = 0,
    **options: Unpack[ProductOptions],
) -> Array | Any:
    """Returns D = alpha·op(A)·op(B) + beta·C + bias. Vectors and stacks are as in numpy.matmul.

    trans_a and trans_b say that A is stored KxM, or B NxK as weights are.
    accumulate is "fast", "fastest", "int8-rows", "exact", "int32" or a chip such as "h100".
    c has D's shape, and beta is 1 if there is one. bias, col_scale and zero_point have N values, and row_scale M.
    epilogue, round, saturate and seed say how D is rounded to out_type.
    groups has each group's last row + 1, or group_counts its rows, and B is then a stack with a matrix for each.
    group_align and group_stride pad the groups. Rows in no group are zero.
    """
    t = type_of(out_type)
    p = Product(a, b, t.name, options)
    place = place_of(p.views)
    result = place.new(t, p.shape, zeros=p.grouped)
    if len(p.b):  # or else the batch is empty
        d = p.as_d(result, "D")
        c.run("matmul", d.matrix(), p.a, p.b, p.options, workers=workers, stream=place.stream())
    return result.result()
