suites += {
  'onnx-nodes': files('test_onnx_nodes.c'),
}
