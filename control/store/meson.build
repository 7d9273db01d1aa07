control_sources += files('batch.c', 'bounce.c', 'catalog.c', 'checkpoint.c', 'checkpoint_files.c',
  'cleaner.c', 'extents.c', 'loader.c', 'open.c', 'plan.c', 'recovery.c', 'reserve.c', 'scanner.c',
  'space.c', 'store.c', 'sweep.c', 'writer.c')
