test('session',
  executable('test-session',
    '../base/fixture.c', '../mail/fixture.c', 'blocked_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
