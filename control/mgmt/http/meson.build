mgmt_sources += files('base64.c', 'bindings.c', 'body.c', 'calls.c', 'certificate.c', 'clients.c',
  'definitions.c', 'exchanges.c', 'exposition.c', 'gate.c', 'health.c', 'http.c', 'layout.c',
  'limits.c', 'listing.c', 'messages.c', 'metrics.c', 'metrics_detailed.c', 'overview.c', 'page.c',
  'page_data.c', 'paging.c', 'peer.c', 'permissions.c', 'policies.c', 'queues.c', 'request.c',
  'routes.c', 'spelling.c', 'steps.c', 'target.c', 'users.c', 'vhosts.c')

subdir('page')
mgmt_sources += page_files
