"""What the tests share."""

import subprocess
import sys
import textwrap

import numpy as np

import lowp


def bits(x):
    """Returns the codes of an array, a tensor or Codes, as a numpy array of unsigned integers."""
    x = x.codes if isinstance(x, lowp.Codes) else x
    if not isinstance(x, np.ndarray):
        x = x.detach().view(getattr(sys.modules["torch"], f"int{8 * x.element_size()}")).cpu().numpy()
    return x.view(f"u{x.itemsize}")


def assert_same(got, want):
    """Compares shapes and every bit."""
    if isinstance(want, lowp.Scaled):
        facts = ("shape", "block", "global_scale", "global_divides")
        assert [getattr(got, fact) for fact in facts] == [getattr(want, fact) for fact in facts]
        assert_same(got.scales, want.scales)
        got, want = got.codes, want.codes
    np.testing.assert_array_equal(bits(got), bits(want), strict=True)


def spread(*shape, seed=0):
    """Returns float32 values over enough binades that neighbouring blocks get different scales."""
    rng = np.random.default_rng(seed)
    return np.asarray(rng.standard_normal(shape) * 2.0 ** rng.integers(-6, 7, shape), np.float32)


def run_python(program):
    """Runs a program in a process of its own, and returns what it prints. The limit only ends a hang."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
