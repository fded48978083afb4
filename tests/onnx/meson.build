suites += {
  'onnx': files('test_onnx.c'),
  'public-models': files('test_public_models.c'),
}
