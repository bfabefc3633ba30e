plain_sources += files('context.c', 'cpu.c', 'matrix.c', 'memory.c', 'pool.c')
