// A program that carries its Python modules, the standard library among them, inside itself.
// Usage: bundled [PYTHON]
#include <elfspace/python.hpp>
#include <iostream>

#if __has_include("tickets_stamp.h")
#include "tickets_stamp.h"
#endif

namespace python = elfspace::python;

// BUNDLE is the path of the library that meson.build makes of tickets/ and counter.c.
asm(".pushsection .rodata\n"
    "bundle_begin: .incbin \"" BUNDLE
    "\"\n"
    "bundle_end:\n"
    ".popsection");
extern "C" const std::byte bundle_begin[], bundle_end[];

int main(int argc, char** argv) try {
  const python::Options options{
      .python = argc > 1 ? argv[1] : "python3",
      .bundles = {{.path = "embedded", .image = {bundle_begin, bundle_end}}},
  };
  const python::Interpreter first{options};
  const python::Interpreter second{options};
  for (const python::Interpreter* interpreter : {&first, &first, &second}) {
    std::cout << interpreter->call("tickets:issue").as<std::string>() << '\n';
  }
} catch (const python::Error& error) {
  std::cerr << "bundled: " << error.what() << '\n';
  return 1;
}
