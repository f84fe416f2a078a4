tickets_table = custom_target('tickets.c',
  input: 'tickets/__init__.py',
  output: 'tickets.c',
  command: [python, files('../../python/elfspace/freeze.py'), '@OUTPUT@', 'tickets', '1.0',
            '--frozen', meson.current_source_dir() / 'tickets', '--builtin', 'tickets._counter',
            '--stdlib'],
)
tickets_bundle = shared_module('tickets', tickets_table, 'counter.c',
  include_directories: public_include,
  dependencies: python.dependency(include_type: 'system'),
  build_by_default: false,
)
# Including this makes an object depend on the bundle's content.
tickets_stamp = custom_target('tickets_stamp.h',
  input: tickets_bundle,
  output: 'tickets_stamp.h',
  command: [python, '-c', 'import sys, zlib; print("//", zlib.crc32(open(sys.argv[1], "rb").read()))',
            '@INPUT@'],
  capture: true,
)

python_examples = [
  executable('serve', 'serve.cc',
    dependencies: elfspace_python_dep, build_by_default: get_option('tests')),
  executable('bundled', 'bundled.cc', tickets_stamp,
    cpp_args: ['-DBUNDLE="@0@"'.format(tickets_bundle.full_path())],
    dependencies: elfspace_python_dep, build_by_default: get_option('tests')),
]
