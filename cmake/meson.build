# The CMake package, written without CMake from the table in lib/meson.build.
imports = []
foreach name, row : libraries
  modules = []
  foreach needed : row['deps']
    if needed.type_name() == 'pkgconfig'
      modules += needed.name()
    endif
  endforeach
  links = row.get('links', [])
  imports += '_fxq_import(@0@ "@1@" "@2@")'.format(name, ';'.join(modules), ';'.join(links))
endforeach

major = meson.project_version().split('.')[0]
# Of the shared library `name`: its path from libdir, the name that programs record, and the import
# library, which only Windows has.
shared_names = {
  'windows': [
    '../' + get_option('bindir') + '/lib${name}-' + major + '.dll', '',
    '${_fxq_libdir}/lib${name}.dll.a',
  ],
  'darwin': ['lib${name}.' + major + '.dylib', '', ''],
}.get(host_machine.system(), ['lib${name}.so.' + meson.project_version(), 'lib${name}.so.' + major, ''])

foreach name : ['fxq-config.cmake', 'fxq-config-version.cmake']
  configure_file(
    input: name + '.in', output: name,
    configuration: {
      'VERSION': meson.project_version(),
      'MAJOR': major,
      'SHARED': shared_names[0],
      'SONAME': shared_names[1],
      'IMPLIB': shared_names[2],
      'LIBDIR': get_option('prefix') / get_option('libdir'),
      'INCLUDEDIR': get_option('prefix') / get_option('includedir'),
      'IMPORTS': '\n'.join(imports),
    },
    install_dir: get_option('libdir') / 'cmake/fxq', install_tag: 'devel',
  )
endforeach
