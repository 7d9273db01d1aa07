control_sources += files('bounce.c', 'checkpoint.c', 'checkpoint_files.c', 'compactor.c',
  'compactor_batch.c', 'compactor_plan.c', 'extents.c', 'gather.c', 'gc.c', 'index.c', 'mirror.c',
  'notes.c', 'open.c', 'pool.c', 'reader.c', 'recovery.c', 'replay.c', 'rewrite.c', 'scanner.c',
  'snapshot.c', 'space.c', 'store.c', 'writer.c', 'zero_fill.c')
