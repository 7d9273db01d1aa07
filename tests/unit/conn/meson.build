test('conn',
  executable('test-conn',
    '../lib/fixture.c', '../ipc/fixture.c', 'flow_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
