core_sources += files(
  'compile.c',
  'epilogue.c',
  'int8.c',
  'reference.c',
)
subdir('cpu')
