plain_sources += files('duplicates.c')
