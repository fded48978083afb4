suites += {'pickle': files('test_pickle.c'), 'pt2': files('test_pt2.c')}
