core_sources += files(
  'interpret.c',
  'plan.c',
  'program.c',
  'schedule.c',
  'session.c',
  'shortcuts.c',
)
