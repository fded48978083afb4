core_sources += files(
  'convert.c',
  'policy.c',
  'prepare.c',
  'stats.c',
)
