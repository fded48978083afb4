suites += {
  'arrays': files('test_arrays.c'),
  'config': files('test_config.c'),
  'data-limits': files('image_files.c', 'test_data_limits.c'),
  'images': files('image_files.c', 'test_images.c'),
  'inputs': files('../onnx/sketch.c', 'test_inputs.c'),
  'ordinary': files('test_ordinary.c'),
  'outputs': files('test_outputs.c'),
}
