suites += {
  'address-space': files('test_address_space.c'),
  'host': files('test_host.c'),
  'lent': files('test_lent.c'),
  'loops': files('test_loops.c'),
  'noise': files('../cli/shell.c', '../onnx/sketch.c', 'test_noise.c'),
  'plain-data': files('test_plain_data.c'),
  'plan': files('../lower/mock_backend.c', 'test_plan.c'),
  'session': files('test_session.c'),
  'shortcuts': files('test_shortcuts.c'),
  'stages': files('test_stages.c'),
  'state': files('test_state.c'),
}
