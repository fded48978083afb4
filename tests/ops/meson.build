suites += {
  'onnx-nodes': files('test_onnx_nodes.c'),
  'operator-table': files('test_operator_table.c'),
  'ops': files('test_ops.c'),
}
