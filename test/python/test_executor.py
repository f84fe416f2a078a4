"""InterpreterPoolExecutor."""

import asyncio
import concurrent.futures as futures
import gc
import sys
import time

import pytest
from support import copies_of, wait_until

import elfspace
from elfspace import InterpreterPoolExecutor


@pytest.fixture(scope="module")
def pool():
    with InterpreterPoolExecutor(2, lambda mark: setattr(sys, "mark", mark), ["set"]) as executor:
        yield executor


def hold(flags):
    flags[0] = 1
    while not flags[1]:
        time.sleep(0.001)


def test_it_is_an_executor(pool):
    assert isinstance(pool, futures.Executor)
    tasks = [pool.submit(pow, 2, exp=n) for n in range(20)]
    assert sorted(task.result() for task in futures.as_completed(tasks)) == [
        2**n for n in range(20)
    ]
    assert isinstance(pool.submit(lambda: 1 / 0).exception(), ZeroDivisionError)
    assert isinstance(pool.submit(id, (x for x in "")).exception(), elfspace.TransferError)
    assert isinstance(pool.submit(sys.exit).exception(), elfspace.GuestExit)

    async def main():
        return await asyncio.get_running_loop().run_in_executor(pool, abs, -1)

    assert asyncio.run(main()) == 1


@pytest.mark.parametrize("chunksize", [1, 3, 100])
@pytest.mark.parametrize("function", [lambda a, b: a * b, "operator:mul"])
def test_map_keeps_the_order(pool, function, chunksize):
    results = pool.map(function, range(10), range(20), chunksize=chunksize)
    assert list(results) == [n * n for n in range(10)]


def test_broadcast_reaches_every_initialized_worker_once(pool):
    for _ in range(20):
        results = pool.broadcast(lambda: (id(None), sys.mark))
        assert len(set(results)) == 2 and {mark for _, mark in results} == {"set"}


def test_tasks_run_at_the_same_time(pool):
    flags = [bytearray(2), bytearray(2)]
    tasks = [pool.submit(hold, elfspace.writable(each)) for each in flags]
    wait_until(lambda: flags[0][0] and flags[1][0])
    flags[0][1] = flags[1][1] = 1
    assert [task.result() for task in tasks] == [None, None]


def test_shutdown_can_cancel_what_has_not_started():
    pool = InterpreterPoolExecutor(1)
    flags = bytearray(2)
    running, queued = pool.submit(hold, elfspace.writable(flags)), pool.submit(int)
    wait_until(lambda: flags[0])
    pool.shutdown(wait=False, cancel_futures=True)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(int)
    flags[1] = 1
    pool.shutdown()
    assert running.result() is None and queued.cancelled()


def test_a_failed_initializer_breaks_the_pool():
    with InterpreterPoolExecutor(1, initializer=lambda: 1 / 0) as pool:
        with pytest.raises(futures.BrokenExecutor, match="ZeroDivisionError"):
            pool.submit(int).result()


def test_a_forgotten_pool_finishes_its_tasks_and_ends():
    before = copies_of("libpython")
    task = InterpreterPoolExecutor(2).submit(abs, -1)
    gc.collect()
    assert task.result() == 1
    wait_until(lambda: copies_of("libpython") == before)


def test_bad_settings_fail_at_once():
    with pytest.raises(ValueError, match="max_workers"):
        InterpreterPoolExecutor(0)
    with pytest.raises(elfspace.InterpreterError, match="no such Python"):
        InterpreterPoolExecutor(2, python="/no/such/python")
