# The run path is relative, so that an installed prefix can be moved.
bin_to_lib = get_option('prefix') / get_option('libdir')
if not (get_option('bindir').startswith('/') or get_option('libdir').startswith('/'))
  bin_to_lib = '$ORIGIN'
  foreach _ : get_option('bindir').split('/')
    bin_to_lib = bin_to_lib / '..'
  endforeach
  bin_to_lib = bin_to_lib / get_option('libdir')
endif

elfspace_command = executable('elfspace',
  'arguments.cc', 'audit.cc', 'clashes.cc', 'elf_file.cc', 'escape.cc', 'graph.cc',
  'json_report.cc', 'load.cc', 'main.cc', 'run.cc', 'symbols.cc', 'text_report.cc', 'why.cc',
  include_directories: source_include,
  dependencies: [
    elfspace_dep,
    dependency('CLI11', include_type: 'system'),
    dependency('libelf'),
    dependency('nlohmann_json', include_type: 'system'),
    dependency('zlib'),
  ],
  cpp_args: [
    '-DELFSPACE_VERSION="@0@"'.format(meson.project_version()),
    '-DELFSPACE_DROPIN_SONAME="libelfspace-dlmopen.so.@0@"'.format(
      meson.project_version().split('.')[0]),
  ],
  # `elfspace run` opens the drop-in rather than link it, so its own calls stay glibc's.
  link_depends: libelfspace_dlmopen,
  build_rpath: '$ORIGIN/../api/dropin',
  install: true,
  install_rpath: bin_to_lib,
)

install_man('elfspace.1')
