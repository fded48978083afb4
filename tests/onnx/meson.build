suites += {
  'onnx': files('sketch.c', 'test_onnx.c'),
  'onnx-blocked': files('sketch.c', 'test_blocked.c'),
  'onnx-blocks': files('sketch.c', 'test_blocks.c'),
  'onnx-structure': files('sketch.c', 'test_structure.c'),
  'public-models': files('test_public_models.c'),
}
