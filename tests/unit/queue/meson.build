test('queue',
  executable('test-queue',
    '../lib/fixture.c', '../ipc/fixture.c', 'discard_test.c', 'forward_test.c',
    'message_list_test.c', 'time_index_test.c', 'wal_buffer_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
