catch_dep = dependency('catch2-with-main', required: false)
if not catch_dep.found()
  catch_headers = dependency('catch2')
  catch_dep = declare_dependency(
    dependencies: catch_headers,
    link_with: static_library('catch_main', 'catch_main.cc',
      dependencies: catch_headers,
      override_options: ['optimization=0', 'debug=false'],
    ),
  )
endif

unit_sources = files(
)
