# Hosts that choose their loader when they start, so that one build of a test runs in every way.
any_loader = static_library('any_loader', 'any_loader.c',
  include_directories: [public_include, include_directories('../fixtures')],
)
run_guest = executable('run-guest', 'run_guest.c',
  c_args: ['-DON_ELFSPACE'],
  include_directories: [public_include, include_directories('../fixtures')],
  link_with: any_loader,
)
each_way = [
  meson.current_source_dir() / 'each-way',
  library_dir / 'libelfspace.so',
  ' '.join(lit_substitutions['run']),
]

lit_substitutions += {
  'on_any_loader': [
    '-pthread', '-D_GNU_SOURCE', '-DON_ELFSPACE',
    '-I' + meson.project_source_root() / 'include',
    '-I' + meson.project_source_root() / 'test/fixtures',
    any_loader.full_path(), '-Wl,--exclude-libs,libany_loader.a',
  ],
  'run_guest': [run_guest.full_path()],
  'each_way': each_way + ['linked preloaded dlopened'],
  'like_glibc': each_way + ['glibc linked preloaded dlopened'],
  'only_glibc': each_way + ['glibc'],
  'only_dlopened': each_way + ['dlopened'],
}
lit_depends += [any_loader, run_guest]
