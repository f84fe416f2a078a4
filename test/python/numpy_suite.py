"""Runs numpy's tests in plain Python, then in two interpreters at once, and compares the outcomes.

Usage: numpy_suite.py [MODULE...]
"""

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import elfspace


def run_tests(modules):
    import pytest

    outcomes = {}

    class Recorder:
        def pytest_runtest_logreport(self, report):
            if report.when == "call" or report.outcome != "passed":
                outcomes[report.nodeid] = report.outcome, report.longreprtext

    # Descriptors 1 and 2 are the process's, so output is captured at sys.stdout.
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-m", "not slow", "--capture=sys", "-p", "no:cacheprovider", "-c", os.devnull]
        sys.stdout = open(os.devnull, "w")
        pytest.main([*options, "--basetemp", scratch, "--pyargs", *modules], [Recorder()])
    return outcomes


def main():
    modules = sys.argv[1:] or ["numpy"]
    with ProcessPoolExecutor(1) as process:
        plain = process.submit(run_tests, modules).result()
    with elfspace.InterpreterPoolExecutor(2) as pool:
        guests = pool.broadcast(run_tests, modules)

    differences = 0
    for test in sorted({test for outcomes in (plain, *guests) for test in outcomes}):
        results = [outcomes.get(test, ("absent", "")) for outcomes in (plain, *guests)]
        if len({outcome for outcome, _ in results}) > 1:
            differences += 1
            print(test, *(f"{outcome}\n{report[-1500:]}" for outcome, report in results))
    passed = sum(outcome == "passed" for outcome, _ in plain.values())
    print(f"{len(plain)} tests, of which {passed} pass in plain Python; {differences} differ")
    return 1 if differences or not passed else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(main())
