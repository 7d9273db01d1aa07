test('shard',
  executable('test-shard',
    '../base/fixture.c', '../mail/fixture.c', 'backlog_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
