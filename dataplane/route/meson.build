dataplane_sources += files('hash_ring.c', 'headers.c', 'match.c', 'routes.c', 'tree.c')
