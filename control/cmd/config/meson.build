cmd_sources += files('check.c', 'combine.c', 'data_dir.c', 'draft.c', 'environment.c', 'file.c',
  'foreign.c', 'keys.c', 'options.c', 'setters.c', 'summary.c', 'values.c')
