test('http',
  executable('test-http', 'emit_test.c', 'layout_test.c', dependencies: [http, criterion]),
  suite: 'unit')
