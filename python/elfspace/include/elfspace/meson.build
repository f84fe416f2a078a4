# build_bundle() compiles against the package's own copy of this header.
bundle_header = files('../../../../include/elfspace/bundle.h')
python_package += fs.copyfile(bundle_header)
python.install_sources(bundle_header, subdir: 'elfspace/include/elfspace')
