project('elfspace', 'c', 'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: [
    'b_ndebug=true',
    'buildtype=debugoptimized',
    'c_std=gnu11',
    'cpp_std=c++20',
    'pkgconfig.relocatable=true',
    'warning_level=2',
  ],
)

public_include = include_directories('include')
source_include = include_directories('src')
threads_dep = dependency('threads')

subdir('src')
subdir('src/api/dropin')
if get_option('cli')
  subdir('src/cli')
endif
if get_option('python')
  subdir('src/python')
  subdir('python/elfspace')
endif
subdir('bench')

subdir('packaging')
subdir('examples')

if get_option('tests') and not meson.is_subproject()
  subdir('test')
endif
