suites += {
  'onnx': files('sketch.c', 'test_onnx.c'),
  'onnx-structure': files('sketch.c', 'test_structure.c'),
  'public-models': files('test_public_models.c'),
}
