plain_sources += files('context.c', 'cpu.c', 'memory.c', 'pool.c')
