suites += {
  'arrays': files('test_arrays.c'),
  'config': files('test_config.c'),
  'images': files('image_files.c', 'test_images.c'),
  'outputs': files('test_outputs.c'),
}
