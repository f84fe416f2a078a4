"""Memory that crosses without a copy."""

import array
import ctypes
import gc
import mmap
import random
import weakref

import numpy as np
import pytest
from support import copies_of, in_thread, is_mapped, wait_until

from elfspace import Interpreter, TransferError, writable

LARGE = 40 << 20  # more than malloc takes from its heap, so freeing it unmaps it


def test_arrays_cross_both_ways_in_place_and_read_only(guest):
    mine = np.arange(10.0)
    assert guest.call(lambda a: (a.ctypes.data, a.flags.writeable), mine) == (
        mine.ctypes.data,
        False,
    )
    with pytest.raises(ValueError, match="WRITEABLE"):
        guest.call(lambda a: a.setflags(write=True), mine)
    theirs, address = guest.call(lambda: ((a := np.arange(5)), a.ctypes.data))
    assert theirs.ctypes.data == address and not theirs.flags.writeable
    assert theirs.tolist() == [0, 1, 2, 3, 4]


def test_random_layouts_and_types_cross_in_place(guest):
    pick = random.Random(2)
    for _ in range(200):
        dtype = pick.choice(["u1", ">i4", "c16", "M8[s]", "U3", "?", "i2,f8"])
        shape = [pick.randrange(5) for _ in range(pick.randrange(4))]
        sent = np.arange(int(np.prod(shape))).astype(dtype).reshape(shape)
        sent = sent[(..., *(slice(None, None, pick.choice([1, 2, -1, -2])) for _ in shape))]
        sent = pick.choice([sent, sent.T, np.broadcast_to(sent, (2, *sent.shape))])
        back = guest.call(lambda a: a, sent)
        assert back.dtype == sent.dtype and np.array_equal(back, sent)
        assert sent.size == 0 or back.ctypes.data == sent.ctypes.data


def test_writable_is_asked_for_one_value_at_a_time(guest):
    out, other = np.zeros((2, 3)), np.zeros(3)

    def fill(items):
        items["out"][:] = 7
        return items["other"].flags.writeable

    assert not guest.call(fill, {"out": writable(out[:, 1]), "other": other})
    assert out.tolist() == [[0, 7, 0], [0, 7, 0]]


def test_a_guest_can_lend_writable_memory(fresh):
    fresh.exec("import elfspace; data = bytearray(2)")
    fresh.eval("elfspace.writable(data)")[1] = 9
    assert fresh.eval("data") == b"\0\x09"


def test_buffers_arrive_as_memoryviews(guest):
    numbers = array.array("d", [1, 2])
    view = guest.call(lambda v: v, memoryview(numbers))
    numbers[0] = 5
    assert view.readonly and view.tolist() == [5, 2]
    assert guest.call(bytes, memoryview(b"abcd")[::2]) == b"ac"
    assert guest.call(bytes, memoryview(b"")) == b""
    with mmap.mmap(-1, 4096) as mapping:  # which cannot close while the guest still has it
        guest.call(lambda v: v.__setitem__(0, 1), writable(mapping))
        assert guest.call(lambda v: (v[0], v.readonly), mapping) == (1, True)


def test_arrays_of_objects_are_copied(guest):
    assert guest.call(np.ndarray.tolist, np.array([{}, None])) == [{}, None]


@pytest.mark.parametrize("value", [b"a", np.broadcast_to(1, (2,)), np.array([None]), [1]])
def test_what_cannot_be_written_is_refused(guest, value):
    with pytest.raises(TransferError, match="writable"):
        guest.call(id, writable(value))


def test_the_hosts_memory_is_held_for_as_long_as_the_guest_uses_it(fresh):
    data = np.ones(100)
    alive = weakref.ref(data)
    holder = fresh.create(list, [data])
    del data
    gc.collect()
    assert alive() is not None and fresh.call(lambda items: int(items[0].sum()), holder) == 100
    holder.clear()
    assert alive() is None


def test_a_guests_memory_is_freed_when_the_host_lets_go(guest):
    data = guest.call(np.ones, LARGE, "u1")
    address = data.ctypes.data
    del data
    assert not is_mapped(address)


def test_arrays_outlive_their_interpreter_and_nothing_else_does(tmp_path):
    before = copies_of("libpython")
    with Interpreter() as guest:
        guest.exec(f"import numpy; other = numpy.ones({LARGE}, 'u1')")
        guest.exec(f"file = open({str(tmp_path / 'log')!r}, 'w'); file.write('flushed')")
        other = guest.eval("other.ctypes.data")
        large = guest.eval(f"numpy.full({LARGE}, 3, 'u1')")
        small = guest.eval("memoryview(b'in an arena'.upper())")
    assert not is_mapped(other)
    assert (tmp_path / "log").read_text() == "flushed"
    assert large.min() == large.max() == 3

    address = large.ctypes.data
    del large
    wait_until(lambda: not is_mapped(address))
    assert small == b"IN AN ARENA"
    in_thread(small.release).result()
    assert copies_of("libpython") == before


def test_an_array_passes_from_one_guest_to_another(fresh):
    with Interpreter() as source:
        holder = fresh.create(list, [source.call(np.arange, 4)])
    assert fresh.call(lambda items: items[0].tolist(), holder) == [0, 1, 2, 3]


def test_a_view_keeps_its_format_or_is_refused(guest):
    doubles = memoryview((ctypes.c_double * 2)(1.5, 2.5))
    assert guest.call(lambda view: view.tolist(), doubles) == [1.5, 2.5]
    with pytest.raises(TransferError, match="format '>d'"):
        guest.call(len, memoryview(np.ones(2, ">f8")))
