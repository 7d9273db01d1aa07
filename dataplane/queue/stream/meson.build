dataplane_sources += files('append.c', 'cache.c', 'consumer.c', 'dispatch.c', 'index.c', 'peek.c',
  'position.c', 'reader.c', 'stream.c')
