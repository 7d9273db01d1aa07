dataplane_sources += files('crc32c.c', 'format.c')
