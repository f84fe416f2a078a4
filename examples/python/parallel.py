"""Runs pure Python and numpy in several interpreters of one process."""

import os
import time

import numpy

import elfspace


def count_primes(limit: int) -> int:
    return sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(2, limit))


def main() -> None:
    for workers in (1, 2):
        with elfspace.InterpreterPoolExecutor(workers) as pool:
            began = time.perf_counter()
            counts = list(pool.map(count_primes, [100_000] * 4))
            print(f"{workers} interpreter(s): {counts} in {time.perf_counter() - began:.2f} s")

    data = numpy.ones(10_000_000)
    with elfspace.InterpreterPoolExecutor(3) as pool:
        for report in pool.broadcast(lambda a: (os.getpid(), id(type(a)), a.ctypes.data), data):
            print("process {}: its own numpy at {:#x} sees the array at {:#x}".format(*report))


if __name__ == "__main__":
    main()
