dataplane_sources += files('direct.c', 'lcore.c', 'stats.c', 'usage.c')
