test('queue',
  executable('test-queue',
    '../lib/fixture.c', '../ipc/fixture.c', 'agenda_test.c', 'backlog_test.c',
    'births_test.c', 'journal_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
