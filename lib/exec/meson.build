core_sources += files(
  'interpret.c',
  'plan.c',
  'program.c',
  'session.c',
)
