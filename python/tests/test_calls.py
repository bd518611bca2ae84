"""Each option reaches the library: a call must give the bytes that the command gives for the flag of the same name."""

import json
import pickle
import runpy
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, bits, spread

import lowp
from lowp.testing import Mismatch, assert_matmul, assert_quantized, identify, probe

COMMAND = shutil.which("lowp", path=sysconfig.get_path("scripts"))  # the wheel's


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs lowp in an empty folder. Keywords become flags, and arrays files."""
    monkeypatch.chdir(tmp_path)

    def word(value, name):
        if isinstance(value, np.ndarray):
            np.save(name, value)
            return name + ".npy"
        if isinstance(value, (list, tuple)):
            return ("," if isinstance(value, list) else "x").join(map(str, value))
        return str(value)

    def run(*operands, **flags):
        words = [word(value, f"operand{i}") for i, value in enumerate(operands)]
        words += [f"--{name.replace('_', '-')}={word(value, name)}" for name, value in flags.items()]
        done = subprocess.run([COMMAND, *words], capture_output=True, text=True, check=False)
        assert done.returncode < 2, done.stderr
        return done.stdout

    return run


def assert_file(path, x):
    assert bits(x).tobytes() == Path(path).read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {"to": "e4m3", "round": "rdn", "saturate": True},
        {"to": "e5m2", "round": "stochastic", "seed": 2**63 + 5},
        {"to": "e4m3", "profile": "cuda"},
        {"to": "e4m3", "profile": "cuda", "saturate": False},
        {"to": "i16", "profile": "ascend", "valid": (3, 17)},
        {"to": "binary8p4se"},
    ],
    ids=str,
)
def test_convert(command, options):
    x = spread(8, 64) * 64
    command("convert", x, output="want.bin", **options)
    assert_file("want.bin", lowp.convert(x, **options))


@pytest.mark.parametrize("to", ["hif8", "binary8p4se", "e6m9_ieee"])
def test_codes_with_no_dtype_are_not_taken_for_numbers(to):
    x = np.diag(np.float32([0.5, -3]))
    results = [lowp.convert(x, to), lowp.matmul(x, np.eye(2, dtype=np.float32), out_type=to)]
    results += [lowp.quantize(x, "mxfp8").dequantize(to), lowp.unpack(lowp.pack(results[0], "nz"), "nz", (2, 2), to)]
    for got in results:
        assert_same(lowp.convert(got, "f32"), x)


def test_an_offset_continues_the_random_bits():
    x, options = spread(4, 64), {"round": "stochastic", "seed": 1}
    assert_same(lowp.convert(x[1:], "e4m3", offset=64, **options), lowp.convert(x, "e4m3", **options)[1:])
    assert_same(
        lowp.quantize(x[1:], "mxfp8", offset=64, **options).codes, lowp.quantize(x, "mxfp8", **options).codes[1:]
    )


@pytest.mark.parametrize(
    "options",
    [
        {"to": "mxfp4", "rule": "even"},
        {"to": "mxfp8", "block": (32, 1), "round": "stochastic", "seed": 4},
        {"to": "nvfp4", "search": True},
        {"to": "nvfp4", "amax": 500.0, "profile": "compressed-tensors"},
        {"to": "nvfp4", "global_scale": 0.125},
        {"to": "scaled-e4m3", "block": "row"},
    ],
    ids=str,
)
def test_quantize(command, options):
    x = spread(64, 128)
    command("quantize", x, output="q.safetensors", **options)
    command("dequantize", "q.safetensors", to="bf16", round="rtz", output="want.bin")
    q = lowp.quantize(x, **options)
    assert_same(q, lowp.load("q.safetensors"))
    assert_same(pickle.loads(pickle.dumps(q)), q)
    assert_file("want.bin", q.dequantize("bf16", round="rtz"))


@pytest.mark.parametrize(
    "options",
    [
        {"accumulate": "h100", "alpha": 0.3},
        {"alpha": 0.0, "c": spread(12, 8), "beta": 0.7},
        {"bias": spread(8), "row_scale": spread(12), "col_scale": spread(8, seed=1), "epilogue": "col-first"},
        {"out_type": "e4m3", "round": "stochastic", "seed": 9, "saturate": True},
        {"groups": [3, 3, 12], "bias": spread(3, 8)},
        {"group_counts": [1, 2, 3], "group_align": 4},
        {"group_counts": [1, 2, 3], "group_stride": 4},
    ],
    ids=lambda options: " ".join(options),
)
def test_matmul(command, options):
    options = {"accumulate": "exact", "trans_b": True} | options
    stack = (3,) if any(name.startswith("group") for name in options) else ()
    a, b = spread(12, 64).astype(np.float16), spread(*stack, 8, 64, seed=1).astype(np.float16)
    command("gemm", a, b, output="want.bin", **options)
    assert_file("want.bin", lowp.matmul(a, b, **options))


def test_integer_products_equal_numpy():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 256, (5, 300), np.uint8), rng.integers(-128, 128, (300, 7), np.int8)
    want = a.astype(np.int32) @ b.astype(np.int32)
    assert_same(lowp.matmul(a, b, out_type="i32"), want)
    got = lowp.matmul(a, b, out_type="i8", col_scale=2.0**-13, zero_point=np.int32(3), saturate=True)
    assert_same(got, np.clip(np.rint(want / 2**13) + 3, -128, 127).astype(np.int8))
    assert_matmul(got, a, b, col_scale=2.0**-13, zero_point=np.int32(3), saturate=True)


@pytest.mark.parametrize(
    ("layout", "options"),
    [("zn", {"c0": 16, "pad_rows": 64}), ("dn", {"stride": 50}), ("scale-zz", {"repeat_first": True, "pad_cols": 4})],
)
def test_layouts(command, layout, options):
    x = np.random.default_rng(0).integers(0, 256, (2, 40, 6), np.uint8)
    command("layout", x, to=layout, output="want.bin", **options)
    assert_file("want.bin", lowp.pack(x, layout, **options))
    assert_same(lowp.unpack(np.fromfile("want.bin", np.uint8), layout, x.shape, **options), x)


@pytest.mark.parametrize(
    "options",
    [
        {"type": "mxfp8", "bias": True, "beta": 0.5, "alpha": 1.5, "seed": 3},
        {"type": "nvfp4", "trans_a": True, "profile": "compressed-tensors", "out_type": "bf16"},
        {"type": "bf16", "b_type": "mxfp4", "trans_b": True, "groups": [5, 5, 24], "bias": True},
        {"type": "scaled-e4m3", "a_block": (1, 128), "b_block": (8, 32), "bits": 14},
        {"type": "i8", "row_scale": True, "col_scale": True, "zero_point": True, "out_type": "i8"},
        {"type": "i8", "row_scale": True, "col_scale": True},
    ],
    ids=str,
)
def test_a_probe_is_the_command_s_case(command, options):
    p = probe(24, 16, 256, **options)
    flags = {name: value for name, value in options.items() if name != "bits"}
    command("golden", "matmul", m=24, n=16, k=256, fill=f"probe:{p.bits}", output="case", **flags)
    assert_file("case/golden.bin", p.want)
    for name, x in (("a", p.a), ("b", p.b)):
        assert_file(f"case/{name}.bin", getattr(x, "codes", x))
    assert_same(lowp.matmul(p.a, p.b, out_type=p.want.dtype, **p.options), p.want)
    assert p.assert_matmul(p.want)["verdict"] == "exact"

    wrong = p.want.copy()
    bits(wrong)[7, 3] ^= 1
    with pytest.raises(Mismatch) as raised:
        p.assert_matmul(wrong)
    wrong.tofile("got.bin")
    theirs = json.loads(command("check", "case", "got.bin", json=True))
    for field in ("pass", "verdict", "failed", "failures", "comparison"):
        assert raised.value.report[field] == theirs[field]


def test_the_report_names_the_bug():
    p = probe(16, 16, 128, "mxfp4", trans_b=True)
    with pytest.raises(AssertionError, match=r"cause \(k-dropped\)") as raised:
        p.assert_matmul(p.a.dequantize()[:, :96] @ p.b.dequantize()[:, :96].T)
    assert pickle.loads(pickle.dumps(raised.value)).report["causes"][0]["k"] == {"from": 96, "to": 128}


def test_the_accumulator_decides_the_verdict():
    a, b = spread(16, 256).astype(np.float16), spread(256, 16, seed=1).astype(np.float16)
    assert assert_matmul(lowp.matmul(a, b, accumulate="a100"), a, b)["verdict"] == "chip"
    narrow = lowp.convert(lowp.matmul(a, b), "bf16").astype(np.float32)
    with pytest.raises(Mismatch) as raised:
        assert_matmul(narrow, a, b, worst=2)
    assert len(raised.value.report["comparison"]["worst"]) == 2
    described = assert_matmul(narrow, a, b, acc_bits=11, promote=128)["bound"]["accumulator"]
    assert described == "11-bit truncating sums in runs of 128"
    assert "truncating" not in assert_matmul(narrow, a, b, acc_bits=11, truncates=False)["bound"]["accumulator"]
    with pytest.raises(Mismatch):
        assert_matmul(narrow, a, b, acc_bits=11, equal=True)


def test_identify_gives_an_accumulation_that_reproduces_the_result():
    a, b = spread(16, 256).astype("float8_e4m3fn"), spread(256, 16, seed=1).astype("float8_e4m3fn")
    got = lowp.matmul(a, b, accumulate="h100")
    assert_same(lowp.matmul(a, b, accumulate=identify(got, a, b)["matches"][0]["accumulate"]), got)
    assert identify(-got, a, b)["matches"] == []


def test_a_quantiser_s_other_rule_is_named():
    x = spread(2, 16, 128)
    q = lowp.quantize(x, "mxfp8", rule="rceil")
    got = lowp.Scaled(bits(q.codes), bits(q.scales), "mxfp8")
    assert assert_quantized(got, x, rule="rceil")["pass"]
    with pytest.raises(Mismatch, match="rceil"):
        assert_quantized(got, x)


def test_mxfp8_equals_torchao():
    mx_tensor = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    x = mx_tensor.torch.from_numpy(spread(64, 256)).bfloat16()
    scales, codes = mx_tensor.to_mx(x, mx_tensor.torch.float8_e4m3fn, 32)
    assert_quantized(lowp.Scaled(codes, scales, "mxfp8"), x)
    assert_same(lowp.quantize(x, "mxfp8").codes, codes)


X = np.ones((4, 32), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: lowp.convert(X, "e9m9x"), TypeError, "e9m9x"),
        (lambda: lowp.convert(X, "mxfp8"), TypeError, "lowp.quantize"),
        (lambda: lowp.convert(X, "e4m3", round="up-ish"), ValueError, "up-ish"),
        (lambda: lowp.convert(X, "e4m3", seed=-1), ValueError, "seed"),
        (lambda: lowp.convert(X, "e2m1", profile="torch"), NotImplementedError, "torch"),
        (lambda: lowp.convert(np.ma.array(X), "e4m3"), TypeError, "plain array"),
        (lambda: lowp.quantize(X * np.nan, "nvfp4"), ValueError, "NaN"),
        (lambda: lowp.quantize(X, "mxfp8", rules="ceil"), TypeError, "rules"),
        (lambda: lowp.matmul(X, X), ValueError, "trans_b=True"),
        (lambda: lowp.matmul(X.astype(np.uint8), X.T), TypeError, "lowp.Codes"),
        (lambda: lowp.Scaled(X, X, "mxfp8"), TypeError, "e4m3"),
    ],
)
def test_errors_name_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_tcvt_example_writes_what_the_command_does(command):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/tcvt/gen_data.py"))
    command("convert", "x1_gm.bin:f32:4x128", to="hif8", profile="ascend", valid=(4, 65), output="want.bin")
    golden = np.fromfile("golden.bin", np.uint8).reshape(4, 128)
    assert_file("want.bin", golden)
    assert golden[:, :65].all() and not golden[:, 65:].any()
