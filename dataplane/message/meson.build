dataplane_sources += files('blob.c', 'message.c', 'publish.c')
