test('shard',
  executable('test-shard',
    '../base/fixture.c', '../mail/fixture.c', 'agenda_test.c', 'backlog_test.c',
    'births_test.c', 'journal_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
