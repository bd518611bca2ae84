"""Properties over shapes, strides, dtypes and kinds of array. The oracles are numpy and ml_dtypes."""

import math
import tracemalloc

import numpy as np
import pytest
from helpers import assert_same, bits, spread
from hypothesis import given
from hypothesis import strategies as st

import lowp

torch = pytest.importorskip("torch")

FLOATS = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
FORMATS = ["mxfp8", "mxfp6-e2m3", "mxfp4", "mxint8", "nvfp4", "scaled-e4m3"]
ERRORS = (ValueError, TypeError, NotImplementedError)

side = st.one_of(st.integers(0, 5), st.sampled_from([16, 31, 33, 64]))
stacks = st.lists(st.integers(0, 3), max_size=2).map(tuple)
shapes = st.one_of(st.tuples(side), st.builds(lambda stack, *matrix: stack + matrix, stacks, side, side))
seeds = st.integers(0, 1000)


def laid_out(draw, values, tensor):
    """Returns the same values with their axes in any order in memory, with gaps, reversed, unaligned or byte-swapped."""
    order = draw(st.permutations(range(values.ndim)))
    steps = [draw(st.sampled_from([1, 1, 1, 2] + ([] if tensor else [-1]))) for _ in order]
    margins = [draw(st.sampled_from([0, 0, 3])) for _ in order]
    room = [values.shape[axis] * abs(step) + margin for axis, step, margin in zip(order, steps, margins, strict=True)]
    skew = 0 if tensor else draw(st.sampled_from([0, 0, 0, 1]))
    memory = np.full(math.prod(room) * values.itemsize + skew, 0x7F, np.uint8)[skew:].view(values.dtype).reshape(room)
    x = memory[(*(slice(margin, None) for margin in margins), ...)][(*(slice(None, None, step) for step in steps), ...)]
    x = x.transpose(np.argsort(order))
    x[...] = values
    if tensor:
        return torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))
    if x.dtype.name in ("float16", "float32", "float64") and draw(st.sampled_from([False, False, True])):
        x = x.byteswap().view(x.dtype.newbyteorder())
    x.flags.writeable = False
    return x


def repeated(draw, values):
    """Returns values, at times with the first entry of one axis in place of all."""
    if values.size and values.ndim and draw(st.sampled_from([False, False, True])):
        return values.take([0], axis=draw(st.integers(0, values.ndim - 1)))
    return values


def array(draw, values, tensor):
    """Returns an argument with about those values, and a plain array of what it holds."""
    few = repeated(draw, values)
    x = laid_out(draw, few, tensor)
    if few is values:
        return x, values
    return (torch if tensor else np).broadcast_to(x, values.shape), np.broadcast_to(few, values.shape).copy()


def assert_kind(x, tensor):
    assert type(x) is (torch.Tensor if tensor else np.ndarray)


@given(st.data(), shapes | st.just(()), st.sampled_from(FLOATS), st.sampled_from(FLOATS), st.booleans(), seeds)
def test_convert(data, shape, source, to, tensor, seed):
    x, plain = array(data.draw, spread(*shape, seed=seed).astype(source), tensor)
    got = lowp.convert(x, to, workers=data.draw(st.integers(0, 2)))
    assert_kind(got, tensor)
    assert_same(got, plain.astype(np.float32).astype(to))
    options = {"round": "stochastic", "seed": seed}  # whose bits follow the row-major index
    assert_same(lowp.convert(x, "e5m2", **options), lowp.convert(plain.ravel(), "e5m2", **options).reshape(shape))


@given(st.data(), shapes, st.booleans(), seeds)
def test_packed_types(data, shape, tensor, seed):
    x, plain = array(data.draw, spread(*shape, seed=seed), tensor)
    want = plain.astype("float4_e2m1fn")
    codes = np.pad(bits(want), [(0, 0)] * (len(shape) - 1) + [(0, shape[-1] % 2)])
    pairs = codes[..., ::2] | codes[..., 1::2] << 4
    assert_same(lowp.convert(x, "e2m1x2"), pairs)
    assert_same(lowp.convert(lowp.convert(x, "e2m1x2"), "f32"), want.astype(np.float32))
    packed = lowp.Codes(laid_out(data.draw, pairs, tensor), "e2m1x2", cols=shape[-1])
    assert_same(lowp.convert(packed, "f32"), want.astype(np.float32))


def decoded(q):
    """Returns a Scaled's values in float64, by numpy alone."""
    element, scale, unit = {
        "mxfp8": ("float8_e4m3fn", "float8_e8m0fnu", 1),
        "mxfp6-e2m3": ("float6_e2m3fn", "float8_e8m0fnu", 1),
        "mxfp4": ("float4_e2m1fn", "float8_e8m0fnu", 1),
        "mxint8": ("int8", "float8_e8m0fnu", 1 / 64),
        "nvfp4": ("float4_e2m1fn", "float8_e4m3fn", 1),
        "scaled-e4m3": ("float8_e4m3fn", "float32", 1),
    }[q.format]
    if 0 in q.shape:
        return np.zeros(q.shape)
    codes, scales = bits(q.codes), np.atleast_2d(bits(q.scales).view(scale).astype(np.float64))
    if element == "float4_e2m1fn":
        codes = np.stack([codes & 15, codes >> 4], -1).reshape(*q.shape[:-1], -1)[..., : q.shape[-1]]
    values = np.atleast_2d(codes.view(element).astype(np.float64))
    rows, cols = (np.arange(n) // (block or n) for n, block in zip(values.shape[-2:], q.block, strict=True))
    each = np.broadcast_to(q.global_scale, math.prod(q.shape[:-2])).reshape(*q.shape[:-2], 1, 1)
    return (values * unit * scales[..., rows[:, None], cols] * each).reshape(q.shape)


@st.composite
def formats(draw):
    format = draw(st.sampled_from(FORMATS))
    others = {"nvfp4": [(16, 1), (16, 16)], "scaled-e4m3": ["row", "column", "tensor", (1, 32), (2, 16)]}
    return format, draw(st.sampled_from([None, *others.get(format, [(32, 1)])]))


@given(st.data(), shapes, st.sampled_from(FLOATS[1:4]), formats(), st.booleans(), seeds)
def test_quantize(data, shape, source, format_and_block, tensor, seed):
    format, block = format_and_block
    x, plain = array(data.draw, spread(*shape, seed=seed).astype(source), tensor)
    q = lowp.quantize(x, format, block=block)
    assert_kind(q.codes, tensor)
    assert_same(q, lowp.quantize(plain, format, block=block))
    np.testing.assert_array_equal(bits(q.dequantize("f64")).view(np.float64), decoded(q))
    if plain.size:
        lowp.testing.assert_quantized(q, x)
        assert np.abs(decoded(q) - plain).max() <= np.abs(plain.astype(np.float64)).max() / 4
        if len(shape) > 2 and format != "nvfp4":  # which has one global scale for the stack
            assert_same(q[-1], lowp.quantize(plain[-1], format, block=block))
    scattered = (laid_out(data.draw, bits(part).view(t), tensor) for part, t in _stored(q))
    codes = lowp.Codes(next(scattered), "e2m1x2", shape[-1]) if "fp4" in format else next(scattered)
    again = lowp.Scaled(codes, next(scattered), format, block=q.block, global_scale=q.global_scale)
    assert_same(again.dequantize(), q.dequantize())


def _stored(q):
    return (q.codes, np.uint8), (q.scales, np.float32 if q.format == "scaled-e4m3" else np.uint8)


def operand(draw, shape, tensor, seed):
    """Returns an operand of whole numbers, whose products no sum rounds, and its values."""
    values = np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)
    format = draw(st.sampled_from([None, None, "mxfp8", "mxfp4"]))
    if format is None:
        return array(draw, values.astype(draw(st.sampled_from(FLOATS[1:]))), tensor)
    return lowp.quantize(laid_out(draw, values, tensor), format), values


@given(st.data(), side, side, side, stacks, st.booleans(), st.sampled_from(["fast", "exact"]), seeds)
def test_matmul(data, m, n, k, stack, tensor, accumulate, seed):
    arguments, values, options = [], [], {"accumulate": accumulate}
    for name, shape in (("a", (m, k)), ("b", (k, n))):
        leading = data.draw(st.sampled_from([stack, stack, (), stack[1:], (1,) * len(stack), None]))
        trans = options["trans_" + name] = leading is not None and data.draw(st.booleans())
        x, plain = operand(
            data.draw, (k,) if leading is None else leading + shape[:: -1 if trans else 1], tensor, seed + len(values)
        )
        arguments.append(x)
        values.append((plain.swapaxes(-1, -2) if trans else plain).astype(np.float32))
    want = np.asarray(np.matmul(*values))
    if data.draw(st.booleans()):
        options["c"], c = array(data.draw, np.arange(want.size, dtype=np.float32).reshape(want.shape), tensor)
        want = want + c
    try:
        got = lowp.matmul(*arguments, **options)
    except NotImplementedError as error:
        assert isinstance(arguments[0], lowp.Scaled) and "batch" in str(error)
        return
    assert_kind(got, tensor)
    np.testing.assert_array_equal(np.asarray(got), want, strict=True)
    if want.size:
        lowp.testing.assert_matmul(laid_out(data.draw, np.asarray(want), tensor), *arguments, equal=True, **options)


@given(st.data(), stacks, side, side, st.sampled_from(FLOATS[1:]), st.booleans())
def test_layouts(data, stack, rows, cols, dtype, tensor):
    x, plain = array(data.draw, spread(*stack, rows, cols).astype(dtype), tensor)
    c0 = 32 // plain.itemsize
    padded = np.pad(bits(plain), [(0, 0)] * len(stack) + [(0, -rows % 16), (0, -cols % c0)])
    want = padded.reshape(*padded.shape[:-1], padded.shape[-1] // c0, c0).swapaxes(-2, -3).reshape(padded.shape)
    image = lowp.pack(x, "nz")
    assert_kind(image, tensor)
    assert_same(image, want)
    assert_same(lowp.unpack(laid_out(data.draw, want.view(dtype), tensor), "nz", plain.shape), plain)


DTYPES = [
    *FLOATS,
    "bool",
    "int8",
    "uint8",
    "int32",
    "uint64",
    "complex64",
    "int4",
    "int2",
    "float8_e8m0fnu",
    "V2",
    "S1",
    "longdouble",
]
junk_arrays = st.builds(
    lambda shape, dtype, byte: np.full(math.prod(shape) * np.dtype(dtype).itemsize, byte, np.uint8).view(dtype).reshape(shape),
    st.lists(st.sampled_from([0, 1, 2, 32]), max_size=3), st.sampled_from(DTYPES), st.sampled_from([0, 1, 0x7F, 0xFF]),
)  # fmt: skip
junk_numbers = st.sampled_from([-1, 0, 1, 3, 1 << 31, 1 << 62, 1 << 64, 0.5, 1e-60, math.nan, None, "1"])
junk_names = st.sampled_from(
    [*FORMATS, "e4m3", "e2m1x2", "i8", "f32", "nz", "128x4", "row", "", "e4m3\0", "\ud800", 3, None]
)


@given(st.data())
def test_anything_else_is_an_ordinary_exception(data):
    def some(**kinds):
        return {name: data.draw(kinds[name]) for name in data.draw(st.sets(st.sampled_from(sorted(kinds)), max_size=2))}

    x, y, z = (data.draw(junk_arrays) for _ in range(3))
    name, number = data.draw(junk_names), junk_numbers
    block = st.one_of(junk_names, st.tuples(number, number))
    padding = number.map(lambda n: 1 << 48 if n == 1 << 31 else n)  # which no machine would try to fill
    product = some(
        c=junk_arrays, bias=junk_arrays, row_scale=junk_arrays, groups=junk_arrays, group_align=number, alpha=number
    )
    for call in [
        lambda: lowp.convert(
            x, name, **some(seed=number, offset=number, workers=number, valid=st.tuples(number, number))
        ),
        lambda: lowp.convert(lowp.Codes(x, name, data.draw(number)), "f32"),
        lambda: lowp.quantize(x, name, **some(block=block, amax=number, global_scale=number, offset=number)),
        lambda: lowp.Scaled(x, y, name, **some(block=block, global_scale=number)).dequantize(),
        lambda: lowp.matmul(x, y, **product),
        lambda: lowp.testing.assert_matmul(z, x, y, **product, **some(acc_bits=number, promote=number, worst=number)),
        lambda: lowp.pack(x, name, **some(c0=padding, stride=padding)),
        lambda: lowp.unpack(x, name, y.shape, **some(type=junk_names, pad_rows=number)),
    ]:
        try:
            call()
        except (*ERRORS, MemoryError, lowp.testing.Mismatch):
            pass


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1:, 3:], lambda x: x[::2], lambda x: x.T])
def test_rows_are_used_where_they_lie(view):
    x = view(np.ones((1024, 1024), np.float32))
    calls = [lambda: lowp.convert(x, "e4m3"), lambda: lowp.matmul(x[:8], x, trans_b=True), lambda: lowp.matmul(x, x[0])]
    for call in calls + [lambda: lowp.quantize(x, "mxfp8")] * (x.strides[1] == 4):
        call()
        tracemalloc.start()  # numpy reports its buffers to it
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < x.nbytes / 2


@pytest.mark.parametrize("workers", [0, 1])  # with none given, a small tensor is converted by its address
def test_tensors_whose_memory_is_not_their_values(workers):
    values = torch.from_numpy(spread(3, 8))
    negated = torch._neg_view(-values)
    assert negated.is_contiguous()
    for x in negated, values.clone().requires_grad_(), torch.nn.Parameter(values), torch.cat([-values, values])[3:]:
        assert_same(lowp.convert(x, "bf16", workers=workers), values.bfloat16())
    assert_same(lowp.convert(values > 0, "f32", workers=workers), (values > 0).float())
    for x in values.to_sparse(), values.to("meta"):
        with pytest.raises(TypeError, match="x is"):
            lowp.convert(x, "bf16", workers=workers)

    shrunk = values.clone()
    lowp.convert(shrunk, "bf16", workers=workers)  # which must leave it resizable
    shrunk.untyped_storage().resize_(16)
    with pytest.raises(ValueError, match="bytes"):
        lowp.convert(shrunk, "bf16", workers=workers)
