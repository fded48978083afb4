quickstart = executable('quickstart', 'quickstart.c', dependencies: fxq_io_dep)
fashion_demo = executable(
  'fashion-demo', 'fashion/demo.c', dependencies: [fxq_io_dep, fxq_dump_dep, dependency('zlib')],
)
fashion_model = files('fashion/model.onnx')

# tests/installed.sh builds these again, against the installed library.
foreach name : ['build_graph', 'custom_op', 'custom_pass']
  executable(name, name + '.c', dependencies: fxq_dep)
endforeach
