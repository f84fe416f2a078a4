examples = [
  executable('sqlite-copies', 'sqlite_copies.c',
    dependencies: elfspace_dep, build_by_default: get_option('tests')),
  executable('namespaces', 'namespaces.cc',
    dependencies: elfspace_dep, build_by_default: get_option('tests')),
]
