control_sources += files('action.c', 'change.c', 'columns.c', 'job.c', 'listing.c', 'messages.c',
  'status.c', 'tenants.c')
