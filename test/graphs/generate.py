"""Makes a random graph of libraries from a seed, and a script for driver.c that exercises it.

The libraries define and use the same few names, so most references have several candidates. Every
definition yields a string that says whose it is, so printing a symbol shows how it was bound.
"""

import os
import random
from dataclasses import dataclass, field

FUNCTIONS = ["f0", "f1", "f2", "f3"]
VARIABLES = ["d0", "d1"]
THREAD_LOCAL = "t0"
UNIQUE = "u0"
NAMES = [*FUNCTIONS, *VARIABLES, THREAD_LOCAL, UNIQUE]
# What a library with versions may define of one name. "@@" is the default version, "@" a hidden.
VERSION_SETS = [[""], ["@@V1"], ["@@V2"], ["@V1", "@@V2"], ["@V1"], ["@V2"]]


@dataclass(eq=False)
class Library:
    index: int
    needs: list = field(default_factory=list)
    versions: dict = field(default_factory=dict)  # of each name that it defines
    source: str = ""
    version_script: str = ""
    link_flags: list = field(default_factory=list)

    @property
    def file(self):
        return f"lib{self.index}.so"

    def offers(self, name):
        """Whether an unversioned reference to `name` can be linked against this library."""
        return any(v == "" or v.startswith("@@") for v in self.versions.get(name, []))


def declaration(name, identifier):
    if name in FUNCTIONS:
        return f"const char* {identifier}(void)"
    return f"{'__thread ' if name == THREAD_LOCAL else ''}char {identifier}[16]"


def value(name, identifier):
    return f"{identifier}()" if name in FUNCTIONS else identifier


class Graph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # glibc keeps NODELETE libraries and unique symbols until exit, while a namespace's end
        # takes them along. A graph with those is therefore left open.
        self.pinned = self.chance(0.4)
        self.libraries = [Library(index) for index in range(self.random.randint(3, 9))]
        self.connect()
        for library in self.libraries:
            self.choose_definitions(library)
        for library in self.libraries:
            self.write_source(library)
            self.choose_link_flags(library)
        self.script = "".join(line + "\n" for line in self.steps())

    def chance(self, probability):
        return self.random.random() < probability

    def connect(self):
        forward = self.random.choice([0.2, 0.35, 0.6])
        backward = self.random.choice([0, 0.1, 0.25])
        for library in self.libraries:
            # Whatever the first library needs stays to the end, so it often needs nothing.
            if library.index == 0 and self.chance(0.5):
                continue
            library.needs = [
                other for other in self.libraries
                if other is not library
                and self.chance(forward if other.index > library.index else backward)
            ]
            self.random.shuffle(library.needs)

    def choose_definitions(self, library):
        versioned = self.chance(0.4)
        for name in NAMES:
            if self.chance(0.4) and (name != UNIQUE or self.pinned):
                may_vary = versioned and name in FUNCTIONS + VARIABLES
                library.versions[name] = self.random.choice(VERSION_SETS) if may_vary else [""]
        if versioned:
            library.version_script = "V1 { local: own_*; };\nV2 {} V1;\n"

    def choose_link_flags(self, library):
        # A SysV table also lists undefined symbols, and glibc's dlsym() takes an undefined
        # thread-local there for a definition.
        imports_thread_local = "extern __thread" in library.source
        hash_styles = ["gnu", "both"] if imports_thread_local else ["gnu", "both", "sysv"]
        library.link_flags = [
            "-fuse-ld=" + self.random.choice(["bfd", "gold", "lld", "mold"]),
            "-Wl,--hash-style=" + self.random.choice(hash_styles),
        ]
        odds = {"-Bsymbolic": 0.1, "-z,now": 0.3, "-z,nodelete": 0.1 if self.pinned else 0}
        library.link_flags += ["-Wl," + flag for flag, odd in odds.items() if self.chance(odd)]

    def definition(self, library, name, version):
        identifier = f"own_{name}_{version[-2:]}" if version else name
        text = f'"{library.index}.{name}{version}"'
        plain = not version and name != UNIQUE
        attribute = self.random.choice(
            ["", "", "", "weak", 'visibility("protected")'] if plain else [""])
        head = f"__attribute__(({attribute})) {declaration(name, identifier)}"
        if name not in FUNCTIONS:
            yield f"{head} = {text};"
        elif plain and not attribute and self.chance(0.2):
            yield f"static const char* chosen_{name}(void) {{ return {text}; }}"
            yield f"static void* choose_{name}(void) {{ return chosen_{name}; }}"
            yield f'{head} __attribute__((ifunc("choose_{name}")));'
        else:
            yield f"{head} {{ return {text}; }}"
        if version:
            yield f'__asm__(".symver {identifier}, {name}{version}");'
        if name == UNIQUE:
            yield f'__asm__(".type {name}, @gnu_unique_object");'

    def reference(self, library, name):
        """Some way to use `name`, as a declaration and an expression, or None."""
        if name in library.versions:
            return ("", value(name, name)) if library.versions[name] == [""] else None
        hidden = [version for need in library.needs for version in need.versions.get(name, [])
                  if version and not version.startswith("@@")]
        if hidden and self.chance(0.5):
            alias = "old_" + name
            symver = f'__asm__(".symver {alias}, {name}{self.random.choice(hidden)}");'
            return f"extern {declaration(name, alias)}; {symver}", value(name, alias)
        # A reference that only another library's luck can satisfy may fail the load. It is never
        # to a function, since a lazy call that cannot be bound would end the process.
        hopeful = name not in FUNCTIONS and library.index > 0 and self.chance(0.06)
        if hopeful or any(need.offers(name) for need in library.needs):
            return f"extern {declaration(name, name)};", value(name, name)
        if name != THREAD_LOCAL and self.chance(0.5):
            return (f"extern {declaration(name, name)} __attribute__((weak));",
                    f'{name} ? {value(name, name)} : "null"')
        return None

    def write_source(self, library):
        lines = ["int printf(const char*, ...);"]
        for name, versions in library.versions.items():
            for version in versions:
                lines += self.definition(library, name, version)
        references = [use for name in NAMES if (use := self.reference(library, name))]
        index = library.index
        lines += [
            "#ifndef DEFINITIONS_ONLY",
            *(declared for declared, _ in references if declared),
            f"const char* report{index}(void) {{",
            *(f'  printf("%s ", {expression});' for _, expression in references),
            f'  return "seen by {index}";',
            "}",
            f'__attribute__((constructor)) static void init(void) {{ printf("init {index}\\n"); }}',
            f'__attribute__((destructor)) static void fini(void) {{ printf("fini {index}\\n"); }}',
            "#endif",
        ]
        library.source = "\n".join(lines) + "\n"

    def open_flags(self):
        odds = {
            os.RTLD_GLOBAL: 0.3,
            os.RTLD_DEEPBIND: 0.15,
            os.RTLD_NOLOAD: 0.1,
            os.RTLD_NODELETE: 0.05 if self.pinned else 0,
        }
        mode = self.random.choice([os.RTLD_NOW, os.RTLD_NOW, os.RTLD_LAZY])
        return mode + sum(flag for flag, odd in odds.items() if self.chance(odd))

    def observations(self, slot):
        for library in self.libraries:
            if self.chance(0.6):
                yield f"call {slot} report{library.index} -"
        for name in self.random.sample(NAMES, 3):
            version = self.random.choice(["-", "-", "V1", "V2"])
            yield f"{'call' if name in FUNCTIONS else 'read'} {slot} {name} {version}"

    def steps(self):
        yield f"open 0 ./lib0.so {os.RTLD_NOW}"
        slots = []
        for slot in range(1, self.random.randint(4, 24)):
            if slots and self.chance(0.45):
                yield f"close {slots.pop(self.random.randrange(len(slots)))}"
            else:
                yield f"open {slot} ./{self.random.choice(self.libraries).file} {self.open_flags()}"
                slots.append(slot)
            yield from self.observations(self.random.choice([0, *slots, *slots[-1:]]))
        if not self.pinned and self.chance(0.7):
            yield from (f"close {slot}" for slot in self.random.sample([0, *slots], len(slots) + 1))
