control_sources += files('action.c', 'backup.c', 'change.c', 'columns.c', 'job.c', 'listing.c',
  'peek.c', 'status.c', 'tenants.c')
