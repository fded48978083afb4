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

foreach name : ['fxq-config.cmake', 'fxq-config-version.cmake']
  configure_file(
    input: name + '.in', output: name,
    configuration: {
      'VERSION': meson.project_version(),
      'MAJOR': meson.project_version().split('.')[0],
      'LIBDIR': get_option('prefix') / get_option('libdir'),
      'INCLUDEDIR': get_option('prefix') / get_option('includedir'),
      'IMPORTS': '\n'.join(imports),
    },
    install_dir: get_option('libdir') / 'cmake/fxq', install_tag: 'devel',
  )
endforeach
