dataplane_sources += files('proxy.c', 'proxy_header.c', 'sendq.c')
