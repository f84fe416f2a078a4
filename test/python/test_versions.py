"""Other versions of Python beside the host's.

They are the installations, with numpy, in BUILD/pythons; scripts/install-python makes one.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import in_thread, wait_until

import elfspace

FOLDER = Path(elfspace.__file__).parents[2] / "pythons"
PYTHONS = sorted(FOLDER.glob("*"))


@pytest.fixture(scope="module", params=PYTHONS, ids=lambda path: path.name)
def other(request):
    with elfspace.Interpreter(request.param) as interpreter:
        yield interpreter


def test_different_versions_run_in_one_process(guest):
    guests = [guest, *map(elfspace.Interpreter, PYTHONS)]
    versions = {each.eval("__import__('sys').version_info[:2]") for each in guests}
    assert len(versions - {sys.version_info[:2]}) >= 1, f"there is no other version in {FOLDER}"


def test_arrays_cross_between_versions_of_numpy(other):
    mine = np.arange(6.0).reshape(2, 3)
    assert np.shares_memory(other.call("numpy:transpose", mine), mine)
    assert other.call("numpy:sum", mine) == np.float64(15)


def test_functions_go_as_source(other):
    def outer(base):
        return lambda x, y=2: [base + x * y for _ in "a"], lambda: base

    first, second = outer(10)
    assert other.call(first, 3) == [16]
    assert other.call(second) == 10
    assert other.call(lambda: sys.version) != sys.version
    with pytest.raises(elfspace.TransferError, match="as source"):
        other.call(eval("lambda: 1"))


def test_classes_and_exceptions_cross(other):
    class Refusal(Exception):
        def describe(self):
            return "no"

    def refuse():
        raise Refusal(Refusal().describe())

    with pytest.raises(Refusal, match="no"):
        other.call(refuse)
    with pytest.raises(KeyError):
        other.eval("{}[1]")


@pytest.mark.parametrize("source", ["while True: pass", "time.sleep(999)"])
def test_calls_can_be_interrupted_on_any_thread(other, source):
    other.exec("import time")
    source = "running = True\n" + source

    def interrupt():
        wait_until(lambda: other.eval("running"))
        time.sleep(0.02)
        other.interrupt()

    other.exec("running = False")
    call = in_thread(other.exec, source)
    interrupt()
    assert isinstance(call.exception(60), KeyboardInterrupt)

    other.exec("running = False")
    in_thread(interrupt)
    with pytest.raises(KeyboardInterrupt):
        other.exec(source)


@pytest.mark.parametrize("python", PYTHONS, ids=lambda path: path.name)
def test_closing_is_clean_with_threads_and_loans(python, capfd):
    with in_thread(elfspace.Interpreter, python).result() as guest:
        guest.exec(
            "import atexit, numpy, threading, time\n"
            "atexit.register(print, 'handler')\n"
            "threading.Thread(target=time.sleep, args=[0.2], daemon=True).start()\n"
            "timer = threading.Timer(0.05, print, ['thread']); timer.daemon = False; timer.start()"
        )
        lent = guest.eval("numpy.arange(3)")
    assert lent.tolist() == [0, 1, 2]
    del lent
    assert capfd.readouterr() == ("thread\nhandler\n", "")


@pytest.mark.parametrize("python", PYTHONS, ids=lambda path: path.name)
def test_finalizing_may_release_the_gil(python, capfd):
    guest = elfspace.Interpreter(python)
    guest.exec(
        "import os\n"
        "class Last:\n"
        "    def __del__(self, write=os.write): write(1, b'last')\n"
        "last = Last()"
    )
    guest.close(60)
    assert capfd.readouterr() == ("last", "")


def test_a_failed_load_shows_the_guests_frames(other):
    with pytest.raises(OSError, match="in load_missing"):
        other.exec("import ctypes\ndef load_missing(): ctypes.CDLL('libnone.so')\nload_missing()")


@pytest.mark.parametrize("python", PYTHONS, ids=lambda path: path.name)
def test_it_starts_from_its_own_frozen_standard_library(python, tmp_path, library):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/inner.py").write_text("def f(): return 1")
    freeze = [python / "bin/python3", "-I", Path(elfspace.__file__).with_name("freeze.py")]
    source = tmp_path / "bundle.c"
    subprocess.run([*freeze, source, "app", "1", "--stdlib", "--frozen", tmp_path / "pkg"], check=1)
    bundle = library("bundle.so", source.read_text())
    with elfspace.Interpreter(python, bundles=[bundle]) as guest:
        assert guest.call("pkg.inner:f") == 1
        assert guest.eval("__import__('json').__spec__.origin") == "frozen"
