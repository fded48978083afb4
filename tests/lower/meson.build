suites += {
  'backends': files('test_backends.c'),
}
