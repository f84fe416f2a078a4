"""Builds random graphs of libraries, and compares what two builds of driver.c see of each.

A graph that differs is left in a folder named for its seed. Only standard output is compared, as
glibc warns on standard error about ifuncs in a cycle.
"""

import argparse
import difflib
import itertools
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from generate import Graph


def build(graph, folder, cc):
    def run(*arguments):
        subprocess.run([*cc, *arguments], cwd=folder, check=True)

    def link(library, needs, *inputs):
        script = [f"-Wl,--version-script={library.index}.map"] if library.version_script else []
        run("-shared", *inputs, *script, "-L.",
            "-Wl,--no-as-needed,-rpath,$ORIGIN,-soname," + library.file,
            *(f"-l{need.index}" for need in needs), "-o", library.file)

    (folder / "script").write_text(graph.script)
    for library in graph.libraries:
        (folder / f"{library.index}.c").write_text(library.source)
        (folder / f"{library.index}.map").write_text(library.version_script)
    run("-c", "-fPIC", "-w", *(f"{library.index}.c" for library in graph.libraries))

    # A library that closes a cycle is linked twice: first alone, for the others to link against.
    for library in graph.libraries:
        if any(library in later.needs for later in graph.libraries[library.index + 1:]):
            link(library, [], "-fPIC", "-w", "-DDEFINITIONS_ONLY", f"{library.index}.c")
    for library in reversed(graph.libraries):
        link(library, library.needs, f"{library.index}.o", *library.link_flags)


def observe(command, graph, folder):
    result = subprocess.run(command, cwd=folder, input=graph.script, capture_output=True,
                            text=True, timeout=60)
    return [*result.stdout.splitlines(), f"status {result.returncode}"]


def agrees(seed, options):
    """None if glibc crashes, as it does on the odd library that a linker has got wrong."""
    graph = Graph(seed)
    folder = Path(f"graph-{seed}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    build(graph, folder, options.cc)
    expected, actual = (observe([*options.run, driver.resolve()], graph, folder)
                        for driver in (options.glibc, options.elfspace))
    if expected[-1].startswith("status -"):
        print(f"{folder} crashes glibc, so another takes its place")
        return None
    if expected == actual and expected[-1] == "status 0":
        shutil.rmtree(folder)
        return True
    print(f"{folder} differs; glibc ended with {expected[-1]}")
    print(*difflib.unified_diff(expected, actual, "glibc", "elfspace", lineterm=""), sep="\n")
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--cc", type=shlex.split, default="cc")
    parser.add_argument("--run", type=shlex.split, default="", help="an emulator for the drivers")
    parser.add_argument("glibc", type=Path)
    parser.add_argument("elfspace", type=Path)
    options = parser.parse_args()
    seeds = range(options.first, options.first + 2 * options.count)
    verdicts = (agrees(seed, options) for seed in seeds)
    agreed = sum(itertools.islice((each for each in verdicts if each is not None), options.count))
    print(f"{agreed} of {options.count} graphs agree")
    return agreed != options.count


if __name__ == "__main__":
    sys.exit(main())
