project('elfspace', 'c', 'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

public_include = include_directories('include')
source_include = include_directories('src')
threads_dep = dependency('threads')

subdir('src')
subdir('src/api/dropin')
if get_option('cli')
  subdir('src/cli')
endif
subdir('bench')

if get_option('tests')
  subdir('test')
endif
