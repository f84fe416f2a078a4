test('python', python,
  args: ['-m', 'pytest', '-q', '-p', 'no:cacheprovider', '--junitxml', reports / 'python.xml',
         meson.current_source_dir()],
  env: {'PYTHONPATH': meson.project_build_root() / 'python'},
  depends: [python_package, python_examples],
  timeout: 900,
  priority: 10,
)

test('python-cpp',
  executable('cpp_api', 'cpp_api.cc',
    cpp_args: '-DTEST_PYTHON="@0@"'.format(python.full_path()),
    include_directories: '../unit',
    dependencies: [catch_dep, elfspace_python_dep],
    override_options: ['optimization=0'],
  ),
  args: ['--reporter', 'junit', '--out', reports / 'python-cpp.xml'],
  timeout: 300,
)
