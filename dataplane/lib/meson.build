dataplane_sources += files('accounts.c', 'assert.c', 'heap.c', 'idmap.c', 'meter.c', 'namemap.c',
  'timer.c', 'window.c')
