bindir = get_option('bindir')
command_rpath = get_option('prefix') / get_option('libdir')
if not bindir.startswith('/') and not get_option('libdir').startswith('/')
  command_rpath = own_folder
  foreach folder : bindir.split('/')
    command_rpath = command_rpath / '..'
  endforeach
  command_rpath = command_rpath / get_option('libdir')
endif

fxq_command = executable(
  'fxq',
  files(
    'cli/backends.c',
    'cli/bench.c',
    'cli/bench_state.c',
    'cli/bench_steps.c',
    'cli/calibrate.c',
    'cli/check_each.c',
    'cli/commands.c',
    'cli/common.c',
    'cli/compare.c',
    'cli/completion.c',
    'cli/config.c',
    'cli/diff.c',
    'cli/dump.c',
    'cli/emit.c',
    'cli/info.c',
    'cli/inputs.c',
    'cli/log.c',
    'cli/main.c',
    'cli/man_page.c',
    'cli/opt.c',
    'cli/options.c',
    'cli/outputs.c',
    'cli/plan.c',
    'cli/quantize.c',
    'cli/quantizer.c',
    'cli/run.c',
    'cli/state.c',
    'cli/save.c',
    'cli/sources.c',
    'cli/target.c',
    'cli/vectors.c',
    'cli/verdict.c',
  ),
  dependencies: [fxq_io_dep, fxq_dump_dep, jansson, libm, get_variable('fxq_xnnpack_dep', [])],
  c_args: 'fxq-xnnpack' in libraries ? '-DFXQ_HAS_XNNPACK' : [],
  install: true,
  install_rpath: system_prefix ? '' : command_rpath,
  kwargs: in_build,
)
meson.override_find_program('fxq', fxq_command)

# The command prints these from its option tables.
if meson.can_run_host_binaries()
  custom_target(
    output: 'fxq.1', command: [fxq_command, '--man-page'], capture: true,
    install: true, install_dir: get_option('mandir') / 'man1', install_tag: 'man',
  )
  custom_target(
    output: 'fxq.bash', command: [fxq_command, '--bash-completion'], capture: true,
    install: true, install_dir: get_option('datadir') / 'bash-completion/completions',
    install_tag: 'man',
  )
else
  warning('No man page and no bash completion: the cross file has no exe_wrapper to run fxq')
endif
