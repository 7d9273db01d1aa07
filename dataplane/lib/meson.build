dataplane_sources += files('assert.c', 'heap.c', 'heap_accounts.c', 'idmap.c', 'min_heap.c',
  'namemap.c', 'rate.c', 'timer.c', 'window.c')
