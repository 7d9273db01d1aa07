dataplane_sources += files('assert.c', 'heap.c', 'idmap.c', 'min_heap.c', 'namemap.c', 'rate.c',
  'timer.c', 'window.c')
