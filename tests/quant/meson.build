suites += {
  'vectors': files(
    'vectors.c', 'test_calibrators.c', 'test_graphs.c', 'test_numbers.c', 'test_rules.c',
  ),
  'statistics': files('test_stats.c'),
  'identity': files('test_identity.c'),
  'settings': files('test_settings.c'),
  'embedder': files('test_embedder.c'),
}
