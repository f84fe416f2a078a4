"""A concurrent.futures.Executor whose workers are interpreters."""

from __future__ import annotations

import atexit
import os
import queue
import sys
import threading
import weakref
from concurrent.futures import BrokenExecutor, Executor, Future, TimeoutError as FutureTimeout
from itertools import chain, islice, repeat
from typing import Any, Callable, Iterable, Iterator, TypeVar

from ._interpreter import Interpreter

T = TypeVar("T")

# The kernel may run a signal's handler on any thread, which does not wake the main one. So a wait
# that Ctrl-C must end looks up this often, in seconds.
LOOK_UP = 0.1


class Task(Future):  # type: ignore[type-arg]
    """A call and its outcome. Ctrl-C while waiting for it interrupts it."""

    def __init__(self, call: Any, meeting: threading.Barrier | None = None) -> None:
        super().__init__()
        self.call = call
        self.meeting = meeting  # of a broadcast's tasks, so that no worker takes two
        self.running_in: Interpreter | None = None

    def run(self, interpreter: Interpreter) -> None:
        (function, args, kwargs), self.call = self.call, None
        if not self.set_running_or_notify_cancel():
            return
        self.running_in = interpreter
        try:
            try:
                result = interpreter.call(function, *args, **kwargs)
            finally:
                self.running_in = None
        except BaseException as error:
            self.set_exception(error.with_traceback(None))
        else:
            self.set_result(result)

    def wait(self) -> None:
        while True:
            try:
                self.exception(LOOK_UP)
                return
            except FutureTimeout:
                continue

    def result(self, timeout: float | None = None) -> Any:
        try:
            if timeout is None:
                self.wait()
            return super().result(timeout)
        except KeyboardInterrupt:
            self.interrupt()
            raise

    def interrupt(self) -> None:
        if not self.cancel() and (interpreter := self.running_in):
            interpreter.interrupt()


class Workers:
    """The threads and their queue. They do not refer to the executor, so it can be collected."""

    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self.lock = threading.RLock()
        self.stopped = False
        self.threads: list[threading.Thread] = []
        self.interpreters: list[Interpreter] = []
        self.broken: BaseException | None = None

    def add(self, options: dict[str, Any], setup: Any) -> Future[None]:
        started: Future[None] = Future()
        # A daemon, or Python would wait for it before running the exit handler that stops it.
        thread = threading.Thread(
            target=self.work, args=(options, setup, started), name="elfspace worker", daemon=True
        )
        thread.start()
        self.threads.append(thread)
        return started

    def work(self, options: dict[str, Any], setup: Any, started: Future[None]) -> None:
        try:
            interpreter = Interpreter(**options)
        except BaseException as error:
            return started.set_exception(error)
        self.interpreters.append(interpreter)
        started.set_result(None)
        with interpreter:
            try:
                if setup:
                    interpreter.call(*setup)
            except BaseException as error:
                self.broken = error
            del setup
            while self.serve(self.tasks.get(), interpreter):
                pass

    def serve(self, task: Task | None, interpreter: Interpreter) -> bool:
        if task is None:
            self.tasks.put(None)  # for the next worker
            return False
        if not self.broken:
            task.run(interpreter)
        elif task.set_running_or_notify_cancel():
            task.set_exception(self.breakage())
        if task.meeting:
            try:
                task.meeting.wait()
            except threading.BrokenBarrierError:
                pass  # the rest of the broadcast was cancelled
        return True

    def breakage(self) -> BrokenExecutor:
        error = BrokenExecutor(f"a worker's initializer failed: {self.broken!r}")
        error.__cause__ = self.broken
        return error

    def put(self, *tasks: Task) -> None:
        with self.lock:
            if self.broken:
                raise self.breakage()
            if self.stopped:
                raise RuntimeError("cannot schedule new futures after shutdown")
            for task in tasks:
                self.tasks.put(task)

    def stop(self, cancel: bool = False) -> None:
        with self.lock:
            self.stopped = True
            while cancel:
                try:
                    task = self.tasks.get_nowait()
                except queue.Empty:
                    break
                if task and task.cancel():
                    task.set_running_or_notify_cancel()
                if task and task.meeting:
                    task.meeting.abort()
            self.tasks.put(None)

    def abort(self) -> None:
        self.stop(cancel=True)
        for interpreter in self.interpreters:
            interpreter.interrupt()

    def join(self) -> None:
        try:
            for thread in self.threads:
                while thread.is_alive() and thread is not threading.current_thread():
                    thread.join(LOOK_UP)
        except KeyboardInterrupt:
            self.abort()
            raise


all_workers: weakref.WeakSet[Workers] = weakref.WeakSet()


@atexit.register  # later than the handler that closes interpreters, so it runs earlier
def finish_at_exit() -> None:
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for workers in list(all_workers):
        if interrupted:
            workers.abort()
        workers.stop()
        workers.join()


def stop_in_child() -> None:
    for workers in all_workers:
        workers.lock = threading.RLock()
        workers.stopped = True


os.register_at_fork(after_in_child=stop_in_child)


class InterpreterPoolExecutor(Executor):
    """Runs calls in parallel, in `max_workers` interpreters with a thread each.

    All of them start at once, and each calls `initializer(*initargs)` before its first task. If
    that raises, tasks fail with BrokenExecutor. Other keywords are Interpreter's.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        initializer: Callable[..., object] | str | None = None,
        initargs: Iterable[Any] = (),
        **options: Any,
    ) -> None:
        if max_workers is None:
            max_workers = len(os.sched_getaffinity(0))
        if max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        if not (initializer is None or callable(initializer) or isinstance(initializer, str)):
            raise TypeError("initializer must be a callable or 'module:name'")
        setup = None if initializer is None else (initializer, *initargs)
        # Each worker reads the options.
        options = {k: list(v) if isinstance(v, Iterator) else v for k, v in options.items()}

        self._max_workers = max_workers
        self._workers = Workers()
        all_workers.add(self._workers)
        weakref.finalize(self, self._workers.stop).atexit = False
        try:
            for started in [self._workers.add(options, setup) for _ in range(max_workers)]:
                started.result()
        except BaseException:
            self.shutdown()
            raise

    def submit(self, fn: Callable[..., T] | str, /, *args: Any, **kwargs: Any) -> Future[T]:
        """Schedules a call of a function, or of the one that "module:name" names."""
        task = Task((fn, args, kwargs))
        self._workers.put(task)
        return task

    def map(
        self,
        fn: Callable[..., T] | str,
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[T]:
        """Like Executor.map(). Each task takes `chunksize` items."""
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        if chunksize == 1:
            return super().map(fn, *iterables, timeout=timeout)  # type: ignore[arg-type]
        rows = zip(*iterables)
        chunks = iter(lambda: list(islice(rows, chunksize)), [])
        each: Any = "_elfspace._server:call_for_each"
        return chain.from_iterable(super().map(each, repeat(fn), chunks, timeout=timeout))

    def broadcast(self, fn: Callable[..., T] | str, /, *args: Any, **kwargs: Any) -> list[T]:
        """Calls `fn` once on every worker, after the tasks submitted before, and waits for all."""
        meeting = threading.Barrier(self._max_workers)
        tasks = [Task((fn, args, kwargs), meeting) for _ in range(self._max_workers)]
        try:
            self._workers.put(*tasks)
            for task in tasks:
                task.wait()
        except KeyboardInterrupt:
            for task in tasks:
                task.interrupt()
            raise
        return [task.result() for task in tasks]

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._workers.stop(cancel_futures)
        if wait:
            self._workers.join()

    def __enter__(self) -> InterpreterPoolExecutor:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt):
            self._workers.abort()
        self.shutdown()
