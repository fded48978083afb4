# The suites link the libraries' parts statically, so that they can reach what is hidden.
test_deps = [check, jansson, core_deps, io_deps, dump_deps]
test_settings = {
  'include_directories': [private_include, include_directories('.')],
  'c_args': '-DFXQ_SOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  'dependencies': test_deps,
}
support = static_library(
  'support', 'support/data.c', 'support/main.c', 'support/models.c', 'support/scored.c',
  kwargs: test_settings,
)

suites = {
  'base': ['base/test_base.c'],
  'dim': ['ir/test_dim.c'],
  'graph': ['ir/test_graph.c'],
  'edit': ['ir/test_edit.c'],
  'files': ['ir/test_files.c'],
  'random-graphs': ['pass/test_random.c'],
  'passes': ['pass/test_cases.c'],
  'rewrite': ['pass/test_rewrite.c'],
  'vectors': ['quant/vectors.c', 'quant/test_numbers.c', 'quant/test_graphs.c'],
  'backends': ['lower/test_backends.c'],
  'session': ['exec/test_session.c'],
  'quantize': ['flow/test_quantize.c'],
  'traps': ['flow/test_traps.c'],
  'arrays': ['io/test_arrays.c'],
  'onnx': ['io/test_onnx.c'],
  'onnx-nodes': ['io/test_onnx_nodes.c'],
  'public-models': ['io/test_public_models.c'],
  'dump': ['dump/test_dump.c'],
  'cli': ['cli/test_cli.c'],
}
test_environment = {
  'FXQ': fxq_command.full_path(),
  'QUICKSTART': quickstart.full_path(),
  'LSAN_OPTIONS': 'print_suppressions=0:suppressions=' + meson.current_source_dir() / 'leaks.txt',
}
foreach name, sources : suites
  program = executable(
    name, sources, onnx_parser[1], link_with: [support, io_part, dump_part, core_parts],
    kwargs: test_settings,
  )
  test(
    name, program, suite: name, env: test_environment, depends: [fxq_command, quickstart],
    timeout: 600,
  )
endforeach

test('layers', find_program('layers.sh'), suite: 'layers', args: [meson.project_source_root(), libfxq])
test(
  'demo', find_program('demo.sh'), suite: 'demo', args: [fashion_demo, fashion_model], timeout: 600,
  env: test_environment,
)

if get_option('b_sanitize') == 'none'
  test(
    'installed', find_program('installed.sh'), suite: 'installed', timeout: 600,
    args: [meson.project_source_root(), meson.project_build_root()],
  )
endif
