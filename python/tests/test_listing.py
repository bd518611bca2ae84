"""The listings of the bindings fail on a break, and the structs in ctypes are those of the header."""

import ctypes
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lowp import _library

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("path", "old", "new", "breaks"),
    [
        ("c/lowp.h", "int64_t samples;", "int64_t samples, more;", False),
        ("c/lowp.h", "int64_t samples;", "int64_t more, samples;", True),
        ("c/lowp.h", "int64_t on_device;", "int64_t on_device, more;", True),
        ("c/lowp.h", "LOWP_ERR_FORKED = 12", "LOWP_ERR_FORKED = 14", True),
        ("c/lowp.h", "lowp_close(lowp_file file)", "lowp_close(lowp_file *file)", True),
        ("python/lowp/_convert.py", "offset: int = 0,", "offset: int = 0, more: int = 0,", False),
        ("python/lowp/_convert.py", "offset: int = 0,", "offset: int = 0, more: int,", True),
        ("python/lowp/_convert.py", "offset: int = 0,", "offset: int = 1,", True),
        ("python/lowp/_product.py", "zero_point: Any", "zero: Any", True),
        ("python/lowp/_scaled.py", "def dequantize", "def decode", True),
    ],
)
def test_an_addition_must_be_recorded_and_a_break_cannot_be(tmp_path, path, old, new, breaks):
    def passes(verb):
        return (
            subprocess.run([sys.executable, ROOT / ".ci/api_bindings.py", verb], cwd=tmp_path, check=False).returncode
            == 0
        )

    for folder in ("c", "python/lowp", "api/bindings"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.so"))
    assert passes("release")
    (tmp_path / path).write_text((ROOT / path).read_text().replace(old, new))
    assert [passes(verb) for verb in ("check", "record", "check")] == [False, not breaks, not breaks]


def test_the_structs_are_the_header_s():
    kinds = {
        "int64_t": ctypes.c_int64,
        "uint64_t": ctypes.c_uint64,
        "size_t": ctypes.c_size_t,
        "double": ctypes.c_double,
    }
    kinds |= {f"const {name} *": ctypes.POINTER(kind) for name, kind in kinds.items()}
    kinds |= {"const char *": ctypes.c_char_p, "void *": ctypes.c_void_p, "int (*)(void *)": ctypes.c_void_p}
    kinds["lowp_matrix"] = _library.Matrix
    structs = {}
    for struct, kind, name in re.findall(
        r"lowp_(\w+): field \d+ is (.*) (\w+)", (ROOT / "api/bindings/current/c.txt").read_text()
    ):
        structs.setdefault(struct.title().replace("_", ""), []).append((name, kinds[kind]))
    assert len(structs) > 10
    for struct, fields in structs.items():
        assert [(name.rstrip("_"), kind) for name, kind in getattr(_library, struct)._fields_] == fields
