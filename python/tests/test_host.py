"""What a Python process does around the library. Each test has a process of its own."""

import pytest
from helpers import run_python

# A product that would take many minutes.
ENDLESS = """
        import os, signal, threading, numpy as np, lowp
        x = np.ones((4096, 16384), "bfloat16")
        def endless():
            lowp.matmul(x, x, trans_b=True, accumulate="mi100")
"""


def test_ctrl_c_ends_a_call_during_which_other_threads_run():
    program = """
        def interrupt():
            threading.Event().wait(0.5)
            os.kill(os.getpid(), signal.SIGINT)  # so this thread has had the GIL
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in range(2):
            try:
                threading.Thread(target=interrupt).start()
                endless()
            except KeyboardInterrupt:
                print("interrupted", lowp.matmul(x[0], x[0]))
    """
    assert run_python(ENDLESS + program).splitlines() == ["interrupted 16384.0"] * 2


def test_a_handler_may_call_lowp_and_raise_its_own_exception():
    program = """
        def handler(*_):
            raise TimeoutError(lowp.matmul(x[:8], x[0])[0])
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            endless()
        except TimeoutError as error:
            print(error)
    """
    assert run_python(ENDLESS + program) == "16384.0"


def test_the_process_can_end_during_a_call():
    program = """
        threading.Thread(target=endless, daemon=True).start()
        threading.Event().wait(0.5)
        print("done")
    """
    assert run_python(ENDLESS + program) == "done"


def test_calls_work_in_children_and_grandchildren_of_a_busy_process(tmp_path):
    program = f"""
        import os, threading, numpy as np, lowp
        x = np.random.default_rng(0).standard_normal((512, 512), np.float32)
        np.save({str(tmp_path / "x.npy")!r}, x)
        checkpoint = lowp.Checkpoint({str(tmp_path / "x.npy")!r})
        def results():
            arrays = lowp.convert(x[0], "e4m3"), lowp.quantize(x, "mxfp4").codes, *checkpoint.values()
            return [a.tobytes() for a in arrays]
        want = results()
        def busy():
            while True:
                results()
        def fork(depth):
            if (child := os.fork()) == 0:
                os._exit(not (results() == want and (depth == 0 or fork(depth - 1))))
            return os.waitpid(child, 0)[1] == 0
        threading.Thread(target=busy, daemon=True).start()
        print(all(fork(2) for _ in range(4)), results() == want)
    """
    assert run_python(program) == "True True"


def test_a_fork_that_python_does_not_see_raises():
    program = """
        import ctypes, os, numpy as np, lowp
        lowp.convert(np.ones(1), "e4m3")
        if ctypes.PyDLL(None).fork() == 0:
            try:
                lowp.convert(np.ones(1), "e4m3")
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "child of a fork" in run_python(program)


@pytest.mark.parametrize("first_call", ["before", "after"])
def test_flush_to_zero_changes_nothing(first_call):
    """Loaded after it, the library must keep it from its own threads too."""
    pytest.importorskip("torch")
    program = f"""
        import numpy as np, torch, lowp
        x = np.random.default_rng(0).integers(1, 1 << 23, (512, 512), np.uint32).view(np.float32)  # subnormals
        big = np.float32(2.0**100) * np.eye(512, dtype=np.float32)
        want = [x.astype(np.float64), x * big[0, 0], x.astype("bfloat16")]
        if {first_call == "before"}:
            lowp.convert(x, "f64")
        assert torch.set_flush_denormal(True)
        for rows in (1, 512):
            got = [lowp.convert(x[:rows], "f64"), lowp.matmul(x[:rows], big), lowp.convert(x[:rows], "bf16")]
            assert [g.tobytes() == w[:rows].tobytes() for g, w in zip(got, want)] == [True] * 3
        print((x * big[0, 0]).any())
    """
    assert run_python(program) == "False"  # the host still flushes


def test_too_little_memory_raises():
    program = """
        import resource, numpy as np, lowp
        x = np.ones((1, 32), np.float32)
        lowp.matmul(x, x, trans_b=True)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (3 << 29),) * 2)
        try:
            lowp.testing.probe(16, 16384, 65536, "e4m3")  # B fits once, but not twice
        except (MemoryError, ValueError) as error:
            print(error)
    """
    assert "memory" in run_python(program)


def test_a_broken_pipe_is_still_an_exception():
    program = """
        import os, numpy as np, lowp
        lowp.convert(np.ones(1), "e4m3")
        reader, writer = os.pipe()
        os.close(reader)
        try:
            os.write(writer, b"x")
        except BrokenPipeError:
            print("raised")
    """
    assert run_python(program) == "raised"


def test_importing_loads_neither_torch_nor_the_library():
    program = """
        import sys, lowp
        print("torch" in sys.modules, "liblowp" in open("/proc/self/maps").read())
    """
    assert run_python(program) == "False False"
