"""Tensors on a card, against the same calls on the CPU and against torch. LOWP_CUDA=1 fails if there is no card."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same, spread

import lowp

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(os.environ.get("LOWP_CUDA") != "1" and not torch.cuda.is_available(), reason="no card")

VIEWS = {
    "dense": lambda x: x,
    "window": lambda x: x[3:-2, 5:-1],
    "transposed": lambda x: x.T,
    "every other": lambda x: x[:, ::2],
    "stack": lambda x: x.view(4, -1, x.shape[1]),
    "empty": lambda x: x[:0],
}


def data(*shape, seed=0):
    return torch.from_numpy(spread(*shape, seed=seed))


def whole_numbers(*shape):
    return torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(sum(shape))).bfloat16()


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("to", [torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16])
def test_convert_equals_torch(view, to):
    x = view(data(64, 200).cuda())
    got = lowp.convert(x, to)
    assert got.is_cuda and got.dtype == to
    assert_same(got, x.to(to))


@pytest.mark.parametrize("options", [{"to": "hif8"}, {"to": "e2m1x2", "round": "stochastic", "seed": 3},
    {"to": "e4m3", "profile": "torch"}, {"to": "hif8", "profile": "ascend", "valid": (4, 65)}])  # fmt: skip
def test_convert_equals_the_cpu(options):
    x = data(8, 130)
    assert_same(lowp.convert(x.cuda(), **options), lowp.convert(x, **options))


def test_tcvt_to_fp4_is_refused():
    with pytest.raises(NotImplementedError):
        lowp.convert(data(8, 128).bfloat16().cuda(), "e2m1x2", profile="ascend", valid=(4, 65))


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("to", ["mxfp8", "mxfp4", "nvfp4", "scaled-e4m3"])
def test_quantize_equals_the_cpu(view, to):
    x = data(64, 256).bfloat16()
    got, want = lowp.quantize(view(x.cuda()), to), lowp.quantize(view(x), to)
    assert got.codes.is_cuda and got.scales.is_cuda
    assert_same(got, want)
    assert_same(got.dequantize("bf16"), want.dequantize("bf16"))
    if 0 not in got.shape:
        lowp.testing.assert_quantized(got, view(x.cuda()))


@pytest.mark.parametrize("options", [{"search": True}, {"amax": 300.0}, {"profile": "compressed-tensors"}])
def test_quantize_with_options_equals_the_cpu(options):
    x = data(16, 128)
    assert_same(lowp.quantize(x.cuda(), "nvfp4", **options), lowp.quantize(x, "nvfp4", **options))


@pytest.mark.parametrize("options", [{}, {"amax": 1.0}])
def test_a_nan_fails_its_own_call_and_no_later_one(options):
    x = torch.ones(16, 64, device="cuda")
    x[3, 7] = float("nan")
    with pytest.raises(ValueError, match="NaN"):
        lowp.quantize(x, "nvfp4", **options)
    assert_same(lowp.quantize(x[4:], "nvfp4", **options), lowp.quantize(x[4:].cpu(), "nvfp4", **options))


@pytest.mark.parametrize("trans_b", [False, True])
@pytest.mark.parametrize(
    "types", [["bf16"], ["e4m3"], ["mxfp8"], ["bf16", "mxfp4"], ["nvfp4"], ["scaled-e4m3"]], ids=str
)
def test_matmul_gives_a_probe_s_result(types, trans_b):
    p = lowp.testing.probe(40, 72, 256, *types, trans_b=trans_b, bias=True, bits=14, device="cuda")
    got = lowp.matmul(p.a, p.b, **p.options)
    assert got.is_cuda and torch.equal(got, p.want)
    p.assert_matmul(got)


@pytest.mark.parametrize("list_on", ["cpu", "cuda"])
@pytest.mark.parametrize("accumulate", ["fast", "exact"])
def test_groups(list_on, accumulate):
    p = lowp.testing.probe(48, 64, 128, "bf16", "mxfp4", trans_b=True, groups=[5, 5, 40], device="cuda")
    ends = torch.tensor([5, 5, 40], dtype=torch.int32, device=list_on)
    got = lowp.matmul(p.a, p.b, trans_b=True, groups=ends, accumulate=accumulate)
    assert torch.equal(got, p.want)
    lowp.testing.assert_matmul(got, p.a, p.b, trans_b=True, groups=ends, equal=True)


def test_a_bad_list_on_the_card_fails_its_own_call():
    a, b = whole_numbers(48, 64).cuda(), whole_numbers(2, 32, 64).cuda()
    with pytest.raises(ValueError):
        lowp.matmul(a, b, trans_b=True, groups=torch.tensor([30, 99], dtype=torch.int32, device="cuda"))


def test_batches_views_and_operands_on_the_host():
    a, b, c = whole_numbers(3, 20, 64), whole_numbers(3, 24, 64), whole_numbers(3, 20, 24).float()
    want = a.float() @ b.float().mT
    assert torch.equal(lowp.matmul(a.cuda(), b.cuda().mT, c=c.cuda()).cpu(), want + c)
    assert torch.equal(
        lowp.matmul(a[0].cuda()[1:, 1:], b[0].cuda()[:, 1:].T).cpu(), a[0, 1:, 1:].float() @ b[0, :, 1:].float().T
    )
    assert torch.equal(lowp.matmul(a[0].cuda(), b[0].T, col_scale=2.0).cpu(), 2 * want[0])


def test_what_the_card_lacks_runs_on_the_cpu():
    a, b = data(20, 96), data(96, 24, seed=1)
    got = lowp.matmul(a.cuda(), b.cuda(), accumulate="exact")
    assert got.is_cuda
    assert_same(got, lowp.matmul(a, b, accumulate="exact"))


@pytest.mark.parametrize("stream", [torch.cuda.Stream, torch.cuda.default_stream])
def test_work_is_queued_in_the_current_stream(stream):
    """The stream is held busy. The calls must return before it is free, and yet see what it writes first."""
    values, w = whole_numbers(64, 256).cuda(), lowp.quantize(whole_numbers(128, 256).cuda(), "mxfp8")
    want = values.float() @ w.dequantize().T
    with torch.cuda.stream(stream()):
        for _ in range(2):  # the first time, kernels are compiled and memory is allocated, which may wait
            x = torch.zeros_like(values)
            torch.cuda.synchronize()
            torch.cuda._sleep(1 << 30)
            x.copy_(values)
            q = lowp.quantize(x, "mxfp8")
            got = lowp.matmul(x, w, trans_b=True)
            queued = not torch.cuda.current_stream().query()
            assert torch.equal(got, want) and torch.equal(q.dequantize("bf16"), values)
    assert queued


def test_pinned_memory_is_free_after_the_call():
    a, b = whole_numbers(64, 256), whole_numbers(256, 64).cuda()
    want = a.cuda().float() @ b.float()
    for _ in range(2):
        pinned = a.pin_memory()
        torch.cuda._sleep(1 << 28)
        got = lowp.matmul(pinned, b)
        pinned.zero_()
        assert torch.equal(got, want)


def test_threads_with_their_own_streams():
    def work(seed):
        x = data(64, 256, seed=seed)
        with torch.cuda.stream(torch.cuda.Stream()):
            assert_same(lowp.quantize(x.cuda(), "nvfp4"), lowp.quantize(x, "nvfp4"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(32)))


def test_a_graph_is_refused():
    x = data(4, 64).cuda()
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(RuntimeError, match="graph"):
        lowp.quantize(x + 1, "mxfp8")


def test_cublas_is_judged_and_identified():
    a, b = data(64, 512).cuda().bfloat16(), data(512, 128, seed=1).cuda().bfloat16()
    got = torch.mm(a, b, out_dtype=torch.float32)
    assert lowp.testing.assert_matmul(got, a, b)["verdict"] in ("chip", "bound")
    for match in lowp.testing.identify(got, a, b)["matches"][:1]:
        assert_same(lowp.matmul(a, b, accumulate=match["accumulate"]), got)
    with pytest.raises(lowp.testing.Mismatch, match="k-dropped"):
        lowp.testing.assert_matmul(torch.mm(a[:, :480], b[:480], out_dtype=torch.float32), a, b)


def test_layouts_and_files_come_back_to_the_card(tmp_path):
    x = data(40, 70)
    image = lowp.pack(x.cuda(), "nz")
    assert image.is_cuda
    assert_same(image, lowp.pack(x, "nz"))
    assert torch.equal(lowp.unpack(image, "nz", x.shape), x.cuda())
    np.save(tmp_path / "x.npy", x.numpy())
    assert torch.equal(lowp.load(tmp_path / "x.npy", device="cuda"), x.cuda())
