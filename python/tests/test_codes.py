"""Every code and every tie, against ml_dtypes and torch under their profiles."""

import ml_dtypes
import numpy as np
import pytest
from helpers import assert_same, bits

import lowp

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered in cast")

SHARED = ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]
NARROW = [
    *SHARED,
    "float8_e4m3",
    "float8_e3m4",
    "float8_e4m3b11fnuz",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]


def every_code(name):
    dtype = np.dtype(name)
    return np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}").view(dtype)


def values_and_ties(name):
    """Returns as float32 every value, every tie up to that of overflow, the neighbours of each, and the specials."""
    values = every_code(name).astype(np.float64)
    values = np.unique(np.abs(np.append(values[np.isfinite(values)], 0)))
    beyond = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([beyond, (beyond[1:] + beyond[:-1]) / 2, 1.5 * values[-1:], [np.inf]]).astype(np.float32)
    near = np.concatenate([points, np.nextafter(points, np.float32(0)), np.nextafter(points, np.float32(np.inf))])
    near = np.append(near, np.float32("nan"))
    return np.concatenate([near, -near])


def assert_same_but_for_nan_payloads(got, want):
    """A NaN of 16 bits or more has a payload, which depends on the peer's instructions. Narrower ones must be equal."""
    if want.itemsize > 1:
        nan = np.isnan(want)
        np.testing.assert_array_equal(np.isnan(got), nan)
        got, want = got[~nan], want[~nan]
    assert got.dtype == want.dtype
    assert_same(got, want)


def sources(name):
    yield values_and_ties(name)
    for source in NARROW:
        yield every_code(source)


@pytest.mark.parametrize("name", [*NARROW, "float32"])
def test_equals_ml_dtypes(name):
    for x in sources("bfloat16" if name == "float32" else name):
        if x.dtype != name:
            x = np.delete(x, 0x80) if x.dtype.name.endswith("fnuz") else x  # the next test has it
            want = x.astype(np.float32).astype(name)  # the first step is exact, and not every pair has a cast
            assert_same_but_for_nan_payloads(lowp.convert(x, np.dtype(name), profile="ml_dtypes"), want)


@pytest.mark.parametrize("source", ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e4m3b11fnuz"])
def test_the_nan_of_fnuz_differs_from_ml_dtypes_only_in_sign(source):
    """The profile's one departure: ml_dtypes takes this NaN as negative."""
    x = every_code(source)[0x80:0x81]
    for name in NARROW:
        got, want = lowp.convert(x, np.dtype(name), profile="ml_dtypes"), x.astype(np.float32).astype(name)
        assert_same(got, np.abs(want))


@pytest.mark.parametrize("name", [*SHARED, "float32"])
def test_equals_torch(name):
    torch = pytest.importorskip("torch")
    to = getattr(torch, name)
    for x in sources("bfloat16" if name == "float32" else name):
        if x.dtype != name and x.dtype.name in (*SHARED, "float32"):
            tensor = torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))
            got = lowp.convert(tensor, to, profile="torch")
            assert got.dtype == to
            assert_same_but_for_nan_payloads(bits(got).view(name), bits(tensor.to(to)).view(name))


@pytest.mark.parametrize(("name", "least"), [("int4", -8), ("uint4", 0)])
def test_four_bit_integers(name, least):
    x = np.arange(least, least + 16, dtype=np.int8)
    assert lowp.convert(x, name).astype(np.int8).tolist() == x.tolist()
    assert_same(lowp.convert(x, name), x.astype(name))
    assert_same(lowp.convert(x.astype(name), "i8"), x)


def test_float64_rounds_once():
    just_above_a_tie = np.array([1.0625 + 2.0**-40])
    assert lowp.convert(just_above_a_tie, "e4m3").astype(np.float32).tolist() == [1.125]
