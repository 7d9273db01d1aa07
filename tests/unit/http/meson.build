test('http',
  executable('test-http', 'emit_test.c', 'layout_test.c', dependencies: [mgmt, criterion]),
  suite: 'unit')
