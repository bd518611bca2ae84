"""Testing a kernel with no tolerance: inputs on which all orders of summation agree, and verdicts that name the bug.

Results may be on any of torch's devices.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from . import _library as c
from ._arrays import Codes, Place, Shape, View, describe, name_of, type_of, typed
from ._product import Product, ProductOptions
from ._scaled import (
    Block,
    QuantizeOptions,
    Scaled,
    Stack,
    block_of,
    block_text,
    describe_format,
    new_scaled,
    quantizer,
    take_globals,
)

__all__ = ["Mismatch", "Probe", "Report", "assert_matmul", "assert_quantized", "identify", "probe"]


class Report(dict[str, Any]):
    """The fields that the command prints under --json. As a str it is the report for people."""

    _text = ""

    def __str__(self) -> str:
        return self._text


class Mismatch(AssertionError):
    """A wrong result. Its message is the report."""

    report: Report

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __repr__(self) -> str:
        return f"Mismatch({str(self)!r})"


def _report(reply: c.Reply) -> Report:
    report = Report(json.loads(reply.json))
    report._text = reply.message
    return report


def _judge(name: str, got: Any, a: Any, b: Any, options: ProductOptions, own: object) -> c.Reply:
    result = View.of(got, "got", host=True)
    p = Product(a, b, result.type.name, options, host=True)
    if not len(p.b):
        raise ValueError("the batch is empty, so there is nothing to judge")
    d = p.as_d(result, "got")
    return c.run(name, d.matrix(), p.a, p.b, p.options, own)


def assert_matmul(
    got: Any,
    a: Any,
    b: Any,
    *,
    equal: bool = False,
    acc_bits: int | None = None,
    promote: int | None = None,
    truncates: bool = True,
    tf32: bool = False,
    worst: int | None = None,
    **options: Unpack[ProductOptions],
) -> Report:
    """Raises Mismatch unless got is a right result of lowp.matmul(a, b, **options), in got's own type.

    Right is equal to the exact result, or to a known chip's, or inside the error bound of the accumulator.
    equal accepts only the first, as suits a probe. Of accumulations only "int32" counts.
    The accumulator is float32 unless acc_bits, promote, truncates or tf32 say otherwise; FP8 on Hopper has 14 bits.
    worst is how many of the worst outputs the report lists.
    """
    __tracebackhide__ = True  # for pytest
    own = c.CheckOptions(
        equal=bool(equal), acc_bits=acc_bits, promote=promote, truncates=truncates, tf32=bool(tf32), worst=worst
    )
    reply = _judge("check_matmul", got, a, b, options, own)
    if reply.wrong:
        raise Mismatch(_report(reply))
    return _report(reply)


def assert_quantized(
    got: Scaled[Any], x: Any, *, worst: int | None = None, **options: Unpack[QuantizeOptions]
) -> Report:
    """Raises Mismatch unless got is lowp.quantize(x, got.format, block=got.block, **options).

    Wrap a kernel's outputs as lowp.Scaled(codes, scales, format). The report names the rule, profile or rounding
    that a wrong result follows. A stack that is not one matrix is judged a matrix at a time.
    """
    __tracebackhide__ = True
    if not isinstance(got, Scaled):
        raise TypeError(f"got is a {type(got).__name__}; give lowp.Scaled(codes, scales, format)")
    src, result = typed(x, "x", host=True), Stack(got, host=True)
    if (src.shape or (1,)) != (got.shape or (1,)):
        raise ValueError(f"got has the shape {got.shape}, and x has {src.shape}")
    if 0 in src.shape:
        raise ValueError("x is empty, so there is nothing to judge")
    for index, operand, _ in result.parts(by_rows=True):
        part = src[index]
        reply = c.run("check_quantized", operand, part.matrix(), quantizer(options), c.CheckOptions(worst=worst))
        if reply.wrong:
            raise Mismatch(
                _report(reply._replace(message=(f"matrix {list(index)}: " if index else "") + reply.message))
            )
    return _report(reply)


def identify(got: Any, a: Any, b: Any, *, samples: int | None = None, **options: Unpack[ProductOptions]) -> Report:
    """Finds the chips and orders of summation under which lowp.matmul(a, b, **options) is got.

    Each of the report's "matches" has an "accumulate" to pass to matmul. About samples outputs are compared.
    """
    return _report(_judge("identify", got, a, b, options, c.IdentifyOptions(samples=samples)))


@dataclass(frozen=True, eq=False)
class Probe:
    """Inputs for a kernel, and the result that it must give in every bit."""

    a: Any
    b: Any
    want: Any
    options: dict[str, Any]
    """The rest of the product, as keywords of lowp.matmul. Among them are any bias, c and scales."""
    bits: int

    def assert_matmul(self, got: Any) -> Report:
        """Raises Mismatch unless got equals want."""
        __tracebackhide__ = True
        return assert_matmul(got, self.a, self.b, equal=True, acc_bits=self.bits, **self.options)


def probe(
    m: int,
    n: int,
    k: int,
    type: Any,
    b_type: Any = None,
    *,
    bits: int = 24,
    seed: int = 0,
    trans_a: bool = False,
    trans_b: bool = False,
    a_block: Block | str | None = None,
    b_block: Block | str | None = None,
    rule: str | None = None,
    profile: str | None = None,
    out_type: Any = "f32",
    alpha: float | None = None,
    beta: float = 0,
    bias: bool = False,
    row_scale: bool = False,
    col_scale: bool = False,
    zero_point: bool = False,
    accumulate: str | None = None,
    epilogue: str | None = None,
    groups: Sequence[int] | None = None,
    device: Any = None,
) -> Probe:
    """Returns the inputs of `lowp golden matmul --fill probe`, on which no order of summation rounds.

    type is a plain type or a format, for A and by default for B. Blocks have K second, however an operand is stored.
    bits is the width of the kernel's accumulator: 14 for FP8 on Ada and Hopper.
    bias, row_scale, col_scale, zero_point and a beta other than 0 draw those inputs too.
    groups has each group's last row + 1, and makes B a stack.
    The arrays are numpy's, or with a device such as "cpu" or "cuda", torch's.
    """
    place, out = Place.named(device), type_of(out_type)
    host, stack = place.host(), () if groups is None else (len(groups),)
    m, n, k = (c.integer(side, "a dimension") for side in (m, n, k))
    a = _new_operand(host, name_of(type), (), m, k, a_block, k_down=trans_a)
    b = _new_operand(host, name_of(type if b_type is None else b_type), stack, n, k, b_block, k_down=not trans_b)
    of_integers = all(isinstance(x, View) and x.type.name.removesuffix("x2") in _INTEGERS for x in (a, b))
    inputs = {
        name: host.new(type_of(t), shape)
        for name, wanted, t, shape in [
            ("c", beta, out.name, (m, n)),
            ("bias", bias, "i32" if of_integers else "f32", (*stack, n)),
            ("row_scale", row_scale, "f32", (m,)),
            ("col_scale", col_scale, "f32", (*stack, n)),
            ("zero_point", zero_point, "i32", (*stack, n)),
        ]
        if wanted
    }
    if of_integers and (row_scale or col_scale):
        accumulate = accumulate or "int32"
    rest = {"alpha": alpha, "beta": beta or None, "accumulate": accumulate, "epilogue": epilogue}
    options: Any = {name: value for name, value in rest.items() if value is not None}
    options |= {"trans_a": trans_a, "trans_b": trans_b} | ({} if groups is None else {"groups": np.asarray(groups)})

    want = host.new(out, (m, n))
    p = Product(
        _placed(host, a), _placed(host, b), out.name, options | {k: _placed(host, v) for k, v in inputs.items()}
    )
    c.run("probe", want.matrix(), p.a, p.b, p.options, c.ProbeOptions(bits=bits, seed=seed, rule=rule, profile=profile))
    for x, written in ((a, [p.a]), (b, list(p.b))):
        if isinstance(x, Scaled):
            take_globals(x, written)
    options |= {name: _placed(place, view) for name, view in inputs.items()}
    want.array = place.take(want.array)
    return Probe(_placed(place, a), _placed(place, b), want.result(), options, bits)


_INTEGERS = ("i8", "u8", "i4", "u4")


def _new_operand(
    place: Place, name: str, stack: Shape, lines: int, k: int, block: Block | str | None, k_down: bool
) -> View | Scaled[Any]:
    shape = (*stack, k, lines) if k_down else (*stack, lines, k)
    usual = describe(name, 0, 0, block_text(block))
    if not usual.scales.type:
        return place.new(type_of(name), shape)
    across, along = block_of(usual)
    stored = (along, across) if k_down else (across, along)
    return new_scaled(place, name, shape, describe_format(name, shape, stored))


def _placed(place: Place, x: View | Scaled[Any]) -> Any:
    """Returns an input in a place, in a form that lowp.matmul takes."""
    if isinstance(x, Scaled):
        x.codes, x.scales = place.take(x.codes), place.take(x.scales)
        return x
    moved = View(place.take(x.array), x.type, x.shape)
    return Codes(moved.array, x.type.name) if x.type.name in ("u8", "u16") else moved.result()
