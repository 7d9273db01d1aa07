test('link',
  executable('test-link', 'fixture.c', 'secret_test.c', 'stranger_test.c', 'stream_test.c',
    dependencies: [link_driver, criterion]),
  suite: 'unit',
  timeout: 300)
