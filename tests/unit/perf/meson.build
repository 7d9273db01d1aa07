test('perf', executable('test-perf', 'histogram_test.c', dependencies: [load, criterion]),
  suite: 'unit')
