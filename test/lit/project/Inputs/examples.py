"""Usage: examples.py LANGUAGE PAGE...  Prints the pages' examples as one program."""

import re
import sys
from pathlib import Path

language, *pages = sys.argv[1:]
text = "".join(Path(page).read_text() for page in pages)
blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
assert blocks
includes = [line for block in blocks for line in block.splitlines() if line.startswith("#include")]
print('#include "prelude.h"', *includes, "int main(void) {", sep="\n")
for block in blocks:
    print("{", re.sub(r"^#include.*", "", block, flags=re.M), "}", sep="\n")
print("}")
