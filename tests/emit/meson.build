suites += {'emit': files('test_emit.c')}
