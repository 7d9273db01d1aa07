test('control',
  executable('test-control',
    '../base/fixture.c', '../mail/fixture.c', 'access_test.c', 'deletion_test.c',
    'explain_test.c',
    'ledger_test.c', 'names_test.c', 'parse_test.c', parse_sources,
    dependencies: [control, criterion]),
  suite: 'unit',
  timeout: 120)
