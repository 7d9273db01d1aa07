dataplane_sources += files('deaths.c', 'method.c', 'properties.c', 'reply.c', 'table.c')
