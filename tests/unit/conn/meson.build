test('conn',
  executable('test-conn',
    '../lib/fixture.c', '../ipc/fixture.c', 'blocked_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
