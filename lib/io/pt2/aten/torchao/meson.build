io_sources += files('affine.c', 'layers.c', 'weights.c')
