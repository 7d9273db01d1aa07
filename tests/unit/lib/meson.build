test('lib',
  executable('test-lib',
    'fixture.c', 'bytes_test.c', 'heap_test.c', 'idmap_test.c', 'namemap_test.c', 'rate_test.c',
    'min_heap_test.c', 'proxy_test.c', 'sendq_test.c', 'timer_test.c', 'window_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
