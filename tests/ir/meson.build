suites += {
  'dim': files('test_dim.c'),
  'graph': files('test_graph.c'),
  'edit': files('test_edit.c'),
  'files': files('test_files.c'),
}
