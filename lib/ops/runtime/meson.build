core_sources += files(
  'check.c',
  'control.c',
  'select.c',
  'suppress.c',
)
