test('ipc',
  executable('test-ipc',
    '../lib/fixture.c', 'fixture.c', 'blob_test.c', 'ring_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
