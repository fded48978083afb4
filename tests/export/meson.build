suites += {
  'export': files('test_export.c'),
  'input-type': files('test_input_type.c'),
  'quantized-onnx': files('../onnx/sketch.c', 'test_quantized_onnx.c'),
  'random-qdq': files('test_random_qdq.c'),
  'saturation': files('test_saturation.c'),
  'tensorrt': files('../cli/shell.c', 'test_tensorrt.c'),
}
