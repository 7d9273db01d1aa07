config_sources = files(
  'check.c', 'combine.c', 'data_dir.c', 'draft.c', 'file.c', 'foreign.c', 'keys.c', 'options.c',
  'setters.c', 'summary.c', 'values.c')
