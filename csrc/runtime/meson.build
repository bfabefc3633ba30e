plain_sources += files('context.c', 'cpu.c', 'matrix.c', 'memory.c', 'pool.c')
plain_sources += files(host_machine.system() == 'windows' ? 'system_windows.c' : 'system_posix.c')
