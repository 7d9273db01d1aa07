dataplane_sources += files('buffer.c', 'crc32c.c', 'format.c', 'log.c', 'notes.c', 'read_cursor.c',
  'record_builder.c')
