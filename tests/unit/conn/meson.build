test('conn',
  executable('test-conn',
    '../lib/fixture.c', '../ipc/fixture.c', 'fixture.c', 'flow_test.c', 'held_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
