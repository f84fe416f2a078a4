"""Calls, values, handles and exceptions."""

import collections
import dataclasses
import enum
import functools
import json
import math
import os
import random
import sys
import threading

import pytest
from support import in_thread

import elfspace
from elfspace import Interpreter


def test_state_lasts_between_calls_and_is_the_guests_own(guest, fresh):
    fresh.exec("import sys; sys.mark = 1; x = 20")
    assert fresh.eval(" x + 22") == 42
    assert not hasattr(sys, "mark")
    assert not guest.eval("hasattr(__import__('sys'), 'mark')")
    assert fresh.call("os:getpid") == os.getpid()
    assert len({id(None), guest.eval("id(None)"), fresh.eval("id(None)")}) == 3


def test_default_is_the_running_python_with_its_path(tmp_path):
    with Interpreter(path=[tmp_path]) as guest:
        guest.exec("import sys")
        assert guest.eval("sys.path") == [str(tmp_path), *sys.path]
        assert guest.eval("sys.executable, sys.prefix") == (sys.executable, sys.prefix)


def test_annotations_in_source_are_evaluated(fresh):
    fresh.exec("def f(x: int): pass")
    assert fresh.eval("f.__annotations__") == {"x": int}


def test_every_kind_of_callable(guest):
    offset = 5

    def factorial(n, *, scale=1):
        return scale * (n * factorial(n - 1) if n else 1)

    assert guest.call("os.path:join", "a", "b") == "a/b"
    assert guest.call("builtins:str.upper", "a") == "A"
    assert guest.call(math.hypot, 3, 4) == 5
    assert guest.call(lambda x: x + 1, 1) == 2
    assert guest.call(lambda x=1: math.floor(x) + offset) == 6
    assert guest.call(factorial, 4, scale=2) == 48
    assert guest.call(functools.partial(pow, 2), 5) == 32
    assert guest.call("a,b".split, ",") == ["a", "b"]
    assert guest.call(dict, function=1, self=2) == {"function": 1, "self": 2}
    assert guest.call(lambda: lambda y: y * offset)(2) == 10


def test_random_values_come_back_equal(guest):
    pick = random.Random(1)
    leaves = [None, True, -1, 2**80, 0.5, 1j, "", "\0é\udc80", b"\0\xff", bytearray(b"a"), range(3)]

    def value(depth):
        if depth == 0:
            return pick.choice(leaves)
        items = [value(pick.randrange(depth)) for _ in range(pick.randrange(4))]
        return pick.choice([list, tuple, collections.deque, lambda x: dict(enumerate(x))])(items)

    for _ in range(300):
        sent = value(pick.randrange(4))
        assert repr(guest.call(lambda x: x, sent)) == repr(sent)


def test_local_classes_go_and_come_back_as_themselves(guest):
    class Colour(enum.Enum):
        RED = 1

    @dataclasses.dataclass
    class Point:
        x: int

        def moved(self):
            return Point(self.x + 1)

    moved = Point.moved
    assert guest.call(Point(1).moved) == Point(2)
    assert Point.moved is moved
    assert guest.call(lambda: Colour(1)) is Colour.RED


def test_results_that_only_cloudpickle_can_send(fresh):
    assert list(fresh.eval("{1: 2}.keys()")) == [1]
    fresh.exec("class Local:\n    def answer(self): return 42")
    assert fresh.eval("Local()").answer() == 42


def test_functions_of_main_share_the_guests_globals(script):
    script("""
        import elfspace, xml.dom.minidom
        model, cache, scale = None, {}, 1

        def load():
            global model
            model = "loaded"
            cache["key"] = 1

        def read():
            return model, cache, scale

        with elfspace.Interpreter() as guest:
            guest.call(load)
            assert guest.call(read) == ("loaded", {"key": 1}, 1)
            scale = 2
            cache["host"] = 2
            assert guest.call(read) == ("loaded", {"host": 2}, 2)
            assert guest.eval("model") == "loaded" and model is None
            assert guest.call(lambda: xml.dom.minidom.__name__) == "xml.dom.minidom"
    """)


def test_any_thread_may_call_and_keeps_its_thread_locals(fresh):
    fresh.exec("import threading; local = threading.local()")

    def work(number):
        fresh.exec(f"local.number = {number}")
        return {fresh.eval("local.number") for _ in range(200)}

    futures = [in_thread(work, number) for number in range(6)]
    assert [future.result() for future in futures] == [{number} for number in range(6)]


def test_a_threads_state_is_freed_when_it_exits(fresh):
    fresh.exec(
        "import threading, weakref\n"
        "local, freed = threading.local(), threading.Event()\n"
        "def keep(): local.value = set(); weakref.finalize(local.value, freed.set)"
    )
    in_thread(fresh.exec, "keep()").result()
    assert fresh.eval("freed.wait(60)")


def test_one_guest_runs_while_another_holds_its_gil(guest, fresh):
    flags = bytearray(2)

    def spin(flags):  # libc's usleep, called through PyDLL, keeps the GIL
        import ctypes

        sys.setswitchinterval(1000)
        flags[0] = 1
        while not flags[1]:
            ctypes.PyDLL("libc.so.6").usleep(100)

    spinning = in_thread(fresh.call, spin, elfspace.writable(flags))
    while not flags[0]:
        assert not spinning.done()
    guest.call(lambda flags: flags.__setitem__(1, 1), elfspace.writable(flags))
    spinning.result(60)


def test_a_handle_keeps_an_object_in_the_guest(guest, fresh):
    counter = fresh.create(collections.Counter, "aab")
    counter.update("b", c=3)
    assert counter.most_common(1) == [("c", 3)]
    assert fresh.call(lambda items: len(items[0]), [counter]) == 3
    assert fresh.fetch(counter) == {"a": 2, "b": 2, "c": 3}
    assert fresh.create(lambda: abs)(-1) == 1
    assert fresh.create("threading:Lock").acquire()
    with pytest.raises(AttributeError, match="missing"):
        counter.missing()
    with pytest.raises(elfspace.TransferError, match="another interpreter"):
        guest.call(len, counter)


def test_dropping_a_handle_frees_its_object(fresh):
    handle = fresh.create(set)
    alive = fresh.create("weakref:ref", handle)
    assert alive() == set()
    del handle
    assert alive() is None


def test_an_exception_has_its_type_and_the_guests_traceback(guest):
    def fail_in_guest():
        raise FileNotFoundError(2, "gone", "name") from KeyError("first")

    with pytest.raises(FileNotFoundError) as caught:
        guest.call(fail_in_guest)
    assert (caught.value.errno, caught.value.filename) == (2, "name")
    report = str(caught.value.__cause__)
    assert "in fail_in_guest" in report and "KeyError: 'first'" in report
    assert "<elfspace>" not in report
    with pytest.raises(json.JSONDecodeError) as caught:
        guest.call(json.loads, "[1,")
    assert caught.value.pos == 3
    with pytest.raises(SyntaxError):
        guest.exec("1 +")


def test_exceptions_that_pickle_gets_wrong_keep_type_and_message(guest):
    class TwoArguments(Exception):
        def __init__(self, code, text):
            super().__init__(f"{code}: {text}")
            self.code = code

    class Decorated(Exception):
        def __init__(self, text):
            super().__init__(f"bad {text}")

    def throw(make):
        raise make()

    with pytest.raises(TwoArguments, match="^7: x$") as caught:
        guest.call(throw, lambda: TwoArguments(7, "x"))
    assert caught.value.code == 7
    with pytest.raises(Decorated, match="^bad x$"):
        guest.call(throw, lambda: Decorated("x"))
    with pytest.raises(ValueError, match="_thread.lock"):
        guest.call(throw, lambda: ValueError(threading.Lock()))


def test_types_that_the_host_lacks(tmp_path):
    (tmp_path / "only_there.py").write_text("class Odd(KeyError): pass\ndef fail(): raise Odd('x')")
    with Interpreter(path=[tmp_path]) as guest:
        with pytest.raises(KeyError, match="x") as caught:
            guest.call("only_there:fail")
        assert isinstance(caught.value, elfspace.GuestError)
        assert type(caught.value).__name__ == "Odd"
        with pytest.raises(elfspace.TransferError, match="only_there"):
            guest.call("only_there:Odd")


def test_system_exit_ends_nothing(guest):
    with pytest.raises(Exception) as caught:
        guest.call(sys.exit, 3)
    assert isinstance(caught.value, SystemExit) and caught.value.code == 3
    assert guest.eval("1") == 1


def test_bad_calls_get_clear_errors(guest):
    with pytest.raises(elfspace.TransferError, match="argument.*_thread.lock"):
        guest.call(id, threading.Lock())
    with pytest.raises(elfspace.TransferError, match="result.*_thread.lock"):
        guest.call("threading:Lock")
    with pytest.raises(ValueError, match="module:name"):
        guest.call("print")
    with pytest.raises(ModuleNotFoundError):
        guest.call("no_such_module:f")
    with pytest.raises(TypeError, match="not int"):
        guest.call(3)
    with pytest.raises(ValueError, match="null byte"):
        Interpreter(share=["a\0b"])


def test_a_guest_can_have_guests(fresh):
    def nest():
        with elfspace.Interpreter() as inner:
            return inner.call(lambda: id(None))

    assert fresh.call(nest) not in (id(None), fresh.eval("id(None)"))


def test_what_a_guest_does_to_any_kind_of_global_stands_until_the_hosts_changes(script):
    script("""
        import collections, functools, elfspace
        counts = collections.defaultdict(lambda: 0)
        class Config:
            value = None
        def backend():
            return "default"

        def tune():
            global backend
            Config.value, backend = 42, lambda: "tuned"
        def look():
            counts["looks"] += 1
            return counts["looks"], Config.value, backend()

        @functools.lru_cache(None)
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        with elfspace.Interpreter() as guest:
            guest.call(tune)
            assert [guest.call(look) for _ in range(2)] == [(1, 42, "tuned"), (2, 42, "tuned")]
            counts["looks"], Config.value, backend = 10, 7, lambda: "new"
            assert guest.call(look) == (11, 7, "new")
            assert guest.call(fibonacci, 80) == guest.call(lambda: fibonacci(80)) == fibonacci(80)
    """)
