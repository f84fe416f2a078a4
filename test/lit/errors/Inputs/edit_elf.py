"""Usage: edit_elf.py TEST

Carries out each "EDIT: OUTPUT INPUT CHANGE..." line of a test, and prints the outputs' paths.
A change is one of:

    header.e_phnum=0        a field of the ELF header
    LOAD[1].p_offset+=8     a field of the second program header of that type
    INIT.d_val=0x10         a field of the dynamic entry with that tag
    .rela.dyn[-1].r_type=99 a field of a section's last relocation
    .dynsym[name].st_name=9 a field of the symbol with that name
    .gnu.hash[2].word=3     a 32-bit word of any section
    zero:.dynamic           fills a section with zeros
    size:100                cuts the file short
"""

import re
import struct
import sys
from pathlib import Path

# The offset and format of each field in its record.
FIELDS = {
    "e_class": (4, "B"), "e_osabi": (7, "B"), "e_type": (16, "H"), "e_phoff": (32, "Q"),
    "e_shoff": (40, "Q"), "e_phentsize": (54, "H"), "e_phnum": (56, "H"), "e_shnum": (60, "H"),
    "e_shstrndx": (62, "H"),
    "p_type": (0, "I"), "p_flags": (4, "I"), "p_offset": (8, "Q"), "p_vaddr": (16, "Q"),
    "p_filesz": (32, "Q"), "p_memsz": (40, "Q"), "p_align": (48, "Q"),
    "sh_name": (0, "I"), "sh_offset": (24, "Q"), "sh_size": (32, "Q"),
    "d_tag": (0, "Q"), "d_val": (8, "Q"),
    "r_offset": (0, "Q"), "r_type": (8, "I"), "r_sym": (12, "I"), "r_addend": (16, "Q"),
    "st_name": (0, "I"), "st_info": (4, "B"), "st_value": (8, "Q"), "st_size": (16, "Q"),
    "word": (0, "I"),
}
SEGMENTS = {"LOAD": 1, "DYNAMIC": 2, "TLS": 7, "RELRO": 0x6474E552}
TAGS = {
    "NEEDED": 1, "HASH": 4, "STRTAB": 5, "SYMTAB": 6, "RELA": 7, "RELASZ": 8, "STRSZ": 10,
    "INIT": 12, "FINI": 13, "INIT_ARRAY": 25, "INIT_ARRAYSZ": 27, "GNU_HASH": 0x6FFFFEF5,
    "VERSYM": 0x6FFFFFF0, "VERNEED": 0x6FFFFFFE,
}


class Elf:
    """Finds records in an undamaged file. Each is known by its file offset."""

    def __init__(self, data):
        self.data = data

    def get(self, record, field):
        offset, form = FIELDS[field]
        return struct.unpack_from("<" + form, self.data, record + offset)[0]

    def headers(self, start, count, size):
        return [self.get(0, start) + i * size for i in range(self.get(0, count))]

    def string(self, offset):
        return self.data[offset:self.data.index(0, offset)].decode()

    def records(self, section, size):
        headers = self.headers("e_shoff", "e_shnum", 64)
        names = self.get(headers[self.get(0, "e_shstrndx")], "sh_offset")
        (header,) = (h for h in headers if self.string(names + self.get(h, "sh_name")) == section)
        start = self.get(header, "sh_offset")
        return range(start, start + self.get(header, "sh_size"), size)

    def find(self, table, key, field):
        if table == "header":
            return 0
        if table in SEGMENTS:
            headers = self.headers("e_phoff", "e_phnum", 56)
            return [h for h in headers if self.get(h, "p_type") == SEGMENTS[table]][int(key or 0)]
        if table in TAGS:
            entries = self.records(".dynamic", 16)
            return next(e for e in entries if self.get(e, "d_tag") == TAGS[table])
        if field.startswith("st_"):
            names = self.records(".dynstr", 1)[0]
            symbols = self.records(table, 24)
            return next(s for s in symbols if self.string(names + self.get(s, "st_name")) == key)
        return self.records(table, 4 if field == "word" else 24)[int(key)]


def edited(elf, changes):
    data = bytearray(elf.data)
    for change in changes:
        if change.startswith("zero:"):
            for offset in elf.records(change.removeprefix("zero:"), 1):
                data[offset] = 0
        elif change.startswith("size:"):
            del data[int(change.removeprefix("size:")):]
        else:
            parts = re.fullmatch(r"([\w.]+)(?:\[(.+)\])?\.(\w+)(\+?)=(\w+)", change)
            table, key, field, relative, number = parts.groups()
            record = elf.find(table, key, field)
            value = int(number, 0) + (elf.get(record, field) if relative else 0)
            offset, form = FIELDS[field]
            struct.pack_into("<" + form, data, record + offset, value)
    return data


for line in re.findall(r"^EDIT: (.*)", Path(sys.argv[1]).read_text(), re.MULTILINE):
    output, source, *wanted = line.split()
    Path(output).write_bytes(edited(Elf(Path(source).read_bytes()), wanted))
    print("./" + output)
