suites += {
  'exact': files('test_exact.c'),
  'fourier': files('test_fourier.c'),
  'onnx-nodes': files('test_onnx_nodes.c'),
  'onnx-operators': files('operator_cases.c', 'test_onnx_operators.c'),
  'operands': files('test_operands.c'),
  'operator-table': files('test_operator_table.c'),
  'ops': files('test_ops.c'),
}
