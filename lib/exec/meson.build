core_sources += files(
  'interpret.c',
  'nesting.c',
  'plan.c',
  'program.c',
  'schedule.c',
  'session.c',
  'shortcuts.c',
)
