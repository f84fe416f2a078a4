# What other builds need to use elfspace. The paths in these files are relative to where they lie,
# so an installed tree can be moved.

meson.override_dependency('elfspace', elfspace_dep)
install_headers(
  '../include/elfspace/dlfcn.h',
  '../include/elfspace/elfspace.h',
  '../include/elfspace/elfspace.hpp',
  subdir: 'elfspace',
)

# A run path lets programs start from any prefix; under /usr the system loader needs none.
run_path = get_option('prefix') == '/usr' ? [] : ['-Wl,-rpath,${libdir}']

pkgconfig = import('pkgconfig')
pkgconfig.generate(
  name: 'elfspace',
  description: 'Loads ELF libraries into namespaces of their own',
  libraries: ['-L${libdir}', '-lelfspace'] + run_path,
)
# A program names nothing of the drop-in's that libc lacks, so --as-needed could drop it. The flags
# are one word because build systems reorder and merge separate ones.
pkgconfig.generate(
  name: 'elfspace-dlmopen',
  description: 'Serves the dlmopen() of an unmodified program with elfspace',
  libraries: ['-L${libdir}', '-Wl,--push-state,--no-as-needed,-lelfspace-dlmopen,--pop-state']
             + run_path,
)
if get_option('python')
  install_headers('../include/elfspace/bundle.h', '../include/elfspace/python.hpp',
    subdir: 'elfspace')
  pkgconfig.generate(
    name: 'elfspace-python',
    description: 'Python interpreters for a C++ host that links no Python',
    libraries: ['-L${libdir}', '-lelfspace-python', '-pthread'] + run_path,
  )
endif

# Written by hand, as Meson's own generator would make CMake a requirement of every build.
libdir_to_prefix = ''
foreach part : get_option('libdir').split('/')
  libdir_to_prefix = libdir_to_prefix / '..'
endforeach
if import('fs').is_absolute(get_option('libdir'))
  libdir_to_prefix = get_option('prefix')
endif
foreach name : ['elfspace-config.cmake', 'elfspace-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: {
      'VERSION': meson.project_version(),
      'INCLUDE_DIR': libdir_to_prefix / get_option('includedir'),
    },
    install_dir: get_option('libdir') / 'cmake' / 'elfspace',
  )
endforeach
