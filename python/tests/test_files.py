"""Checkpoints that other programs wrote, against the values that those decode."""

import csv
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, spread

import lowp


def cases(folder):
    """Returns the rows of a folder's cases.tsv in LOWP_VECTORS, each with that folder."""
    root = Path(os.environ.get("LOWP_VECTORS", "/nonexistent"), folder)
    if not root.is_dir() and os.environ.get("LOWP_REQUIRE_VECTORS") != "1":
        pytest.skip("LOWP_VECTORS is not set")
    rows = list(csv.reader((root / "cases.tsv").read_text().splitlines()[1:], delimiter="\t"))
    assert rows
    return [(root, *row) for row in rows]


def values(x):
    x = x.dequantize() if isinstance(x, lowp.Scaled) else lowp.convert(x, "f32")
    return np.asarray(x)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("device", [None, "cpu"])
def test_every_sample_file(device):
    if device:
        pytest.importorskip("torch")
    for root, file, name, stored_as, _, expected in cases("files"):
        type = stored_as.split()[1] if file.startswith("npy/ml_") else None
        x = lowp.load(root / file, "" if name == "-" else name, type=type, device=device)
        if name == "blk.0.attn_k.weight":  # ggml's decoder leaves out the tensor's own scale
            x = lowp.Scaled(x.codes, x.scales, x.format)
        got, want = values(x), np.load(root / expected)
        np.testing.assert_array_equal(got, want, err_msg=f"{file} {name}", strict=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_convention():
    for root, case, argument, expected, _ in cases("checkpoints"):
        path, name = argument.split(":")
        got = values(lowp.load(root / path, name)).ravel()
        np.testing.assert_array_equal(got, np.fromfile(root / expected, "<f4"), err_msg=case, strict=True)


def test_a_checkpoint_is_a_mapping_until_it_is_closed(tmp_path):
    arrays = {"b": spread(2, 3, 4), "größe": np.arange(5), "scalar": np.float16(3)}
    np.savez(tmp_path / "x.npz", **arrays)
    with lowp.Checkpoint(tmp_path / "x.npz") as checkpoint:
        assert sorted(checkpoint) == sorted(arrays) and "b" in checkpoint and checkpoint.get("missing") is None
        read = dict(checkpoint)
        with pytest.raises(TypeError, match="pickled"):
            pickle.dumps(checkpoint)
    for name, want in arrays.items():
        assert read[name].dtype == want.dtype
        assert_same(read[name], np.asarray(want))
    with pytest.raises(ValueError, match="closed"):
        checkpoint["b"]


def test_bad_files_raise(tmp_path):
    with pytest.raises(FileNotFoundError):
        lowp.load(tmp_path / "missing.npy")
    (tmp_path / "cut.safetensors").write_bytes(b"\xff" * 20)
    with pytest.raises(OSError, match="cut.safetensors"):
        lowp.load(tmp_path / "cut.safetensors")
