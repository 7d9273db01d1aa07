test('http',
  executable('test-http', 'json_writer_test.c', 'layout_test.c',
    dependencies: [mgmt, criterion]),
  suite: 'unit')
