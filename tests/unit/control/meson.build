test('control',
  executable('test-control',
    '../lib/fixture.c', '../ipc/fixture.c', 'access_test.c', 'deletion_test.c',
    'explain_test.c', 'service_test.c', 'standby_test.c',
    'unacked_test.c', 'names_test.c', 'parse_test.c', 'placement_test.c',
    dependencies: [cmd, mgmt, support, criterion]),
  suite: 'unit',
  timeout: 120)
