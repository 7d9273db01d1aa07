dataplane_sources += files('client.c', 'deaths.c', 'method.c', 'properties.c', 'reply.c',
  'stream_offset.c', 'table.c')
