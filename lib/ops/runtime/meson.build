core_sources += files(
  'check.c',
  'control.c',
  'loop.c',
  'select.c',
  'suppress.c',
)
