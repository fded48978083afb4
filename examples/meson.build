quickstart = executable('quickstart', 'quickstart.c', dependencies: fxq_io_dep, kwargs: in_build)
executable('stream', 'stream.c', dependencies: fxq_io_dep, kwargs: in_build)
fashion_demo = executable(
  'fashion-demo', 'fashion/demo.c', dependencies: [fxq_io_dep, fxq_dump_dep, dependency('zlib')],
  kwargs: in_build,
)
fashion_model = files('fashion/model.onnx')

# tests/installed.sh builds these again, against the installed library.
foreach name : ['build_graph', 'custom_backend', 'custom_kernel', 'custom_op', 'custom_pass']
  executable(name, name + '.c', dependencies: fxq_dep, kwargs: in_build)
endforeach
run_only = executable('run_only', 'run_only.c', dependencies: fxq_dep, kwargs: in_build)
server = executable(
  'server', 'server.c', dependencies: [fxq_dep, dependency('threads')], kwargs: in_build,
)
