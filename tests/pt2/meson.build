suites += {'pt2': files('test_pt2.c')}
