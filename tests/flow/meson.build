suites += {
  'batch-axis': files('test_batch_axis.c'),
  'block-weights': files('../cli/shell.c', 'test_block_weights.c'),
  'harm': files('test_harm.c'),
  'int8-attention': files('../cli/shell.c', 'test_int8_attention.c'),
  'language-models': files('test_language_models.c'),
  'layer-ops': files('test_layer_ops.c'),
  'quantize': files('test_quantize.c'),
  'traps': files('test_traps.c'),
  'accuracy': files('test_accuracy.c'),
  'verdict': files('test_verdict.c'),
  'repair': files('test_repair.c'),
  'verdict-cases': files('../cli/shell.c', 'test_verdict_cases.c'),
}
