test('route',
  executable('test-route',
    'fixture.c', '../lib/fixture.c', 'headers_test.c', 'match_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
