core_sources += files(
  'control.c',
  'select.c',
  'suppress.c',
)
