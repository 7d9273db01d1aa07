dataplane_sources += files('headers.c', 'match.c', 'ring.c', 'routes.c', 'tree.c')
