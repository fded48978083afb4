test_include = [private_include, include_directories('.')]
test_args = ['-DFXQ_SOURCE_ROOT="@0@"'.format(meson.project_source_root())]
support_sources = files(
  'support/data.c', 'support/main.c', 'support/models.c', 'support/system_@0@.c'.format(system),
)

suites = {}
foreach folder : ['base', 'ir', 'ops', 'pass', 'quant', 'exec', 'lower', 'flow']
  subdir(folder)
endforeach
if get_option('core_only')
  subdir('core')
  subdir_done()
endif

# The suites link the libraries' parts statically, so that they can reach what is hidden.
test_settings = {
  'include_directories': test_include,
  'c_args': test_args,
  'override_options': get_option('optimization') == '3' ? ['optimization=1'] : [],
  'dependencies': [check, jansson, core_deps, io_deps, dump_deps],
}
support = static_library('support', support_sources, 'support/scored.c', kwargs: test_settings)

foreach folder : ['io', 'onnx', 'pt2', 'export', 'emit', 'dump', 'cli', 'compat', 'fuzz', 'faults']
  subdir(folder)
endforeach
test_environment = {
  'FXQ': fxq_command.full_path(),
  'QUICKSTART': quickstart.full_path(),
  'LSAN_OPTIONS': 'print_suppressions=0:suppressions=' + meson.current_source_dir() / 'leaks.txt',
}
if 'fxq-xnnpack' in libraries
  program = executable(
    'test-xnnpack', 'cli/shell.c', 'lower/test_xnnpack.c', onnx_parser[1],
    link_with: [support, xnnpack_part, io_part, core_parts], kwargs: test_settings,
  )
  test('xnnpack', program, suite: 'xnnpack', env: test_environment, depends: fxq_command, timeout: 600)
else
  test('xnnpack', find_program('sh'), suite: 'xnnpack', args: ['-c', 'echo skipped: XNNPACK was not found; exit 77'])
endif
foreach name, sources : suites
  program = executable(
    'test-' + name, sources, onnx_parser[1], link_with: [support, io_part, dump_part, core_parts],
    kwargs: test_settings,
  )
  test(
    name, program, suite: name, env: test_environment, depends: [fxq_command, quickstart],
    timeout: 600,
  )
endforeach

test(
  'layers', find_program('layers.sh'), suite: 'layers',
  args: [meson.project_source_root(), libfxq, core_archives],
)
test(
  'demo', find_program('demo.sh'), suite: 'demo', args: [fashion_demo, fashion_model], timeout: 600,
  env: test_environment, depends: fxq_command,
)

test('server', server, suite: 'server')

test('documents', find_program('documents.sh'), suite: 'documents', args: fxq_command)

if get_option('b_sanitize') == 'none'
  foreach name : ['installed', 'subproject']
    if not can_seal
      test(name, find_program('sh'), suite: name, args: ['-c', 'echo skipped: there are no static libraries; exit 77'])
      continue
    endif
    # The longest tests start first.
    test(
      name, find_program(name + '.sh'), suite: name, timeout: 600, priority: 1,
      args: [meson.project_source_root(), meson.project_build_root()],
    )
  endforeach
  if get_option('optimization') in ['2', '3', 's'] and get_option('default_library') != 'static'
    test('size', find_program('size.sh'), suite: 'size', args: libfxq)
    if can_seal and get_option('default_library') == 'both'
      test('run-only', find_program('run_only.sh'), suite: 'size', args: meson.project_build_root())
    endif
  endif
endif
