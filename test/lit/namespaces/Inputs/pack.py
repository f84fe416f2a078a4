"""Stores a file in a new zip archive, uncompressed, and prints the offset of its bytes.

Usage: pack.py ARCHIVE FILE ALIGNMENT
"""

import pathlib
import sys
import zipfile

archive, member, alignment = sys.argv[1], pathlib.Path(sys.argv[2]), int(sys.argv[3])
contents = member.read_bytes()


def pack(padding):
    with zipfile.ZipFile(archive, "w") as output:
        output.writestr("padding", b"-" * padding)
        output.writestr(member.name, contents)
    return pathlib.Path(archive).read_bytes().index(contents)


print(pack(-pack(0) % alignment))
