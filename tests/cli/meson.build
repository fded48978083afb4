suites += {
  'cli': files('shell.c', 'test_cli.c'),
  'options': files('shell.c', 'test_options.c'),
  'quantizing': files('shell.c', 'test_quantizing.c'),
  'safety': files('shell.c', 'test_safety.c'),
  'streams': files('shell.c', 'test_streams.c'),
}
