dataplane_sources += files('ring.c')
