fxq_command = executable(
  'fxq',
  files(
    'cli/bench.c', 'cli/common.c', 'cli/diff.c', 'cli/dump.c', 'cli/info.c', 'cli/main.c',
    'cli/opt.c', 'cli/options.c', 'cli/quantize.c', 'cli/run.c', 'cli/save.c',
  ),
  dependencies: [fxq_io_dep, fxq_dump_dep, jansson, libm],
  install: true,
  kwargs: in_build,
)
