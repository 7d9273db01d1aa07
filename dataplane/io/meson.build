dataplane_sources += files('sendq.c')
