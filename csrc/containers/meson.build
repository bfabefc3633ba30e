plain_sources += files('sort.c')
