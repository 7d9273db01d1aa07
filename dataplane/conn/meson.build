dataplane_sources += files('ack.c', 'barrier.c', 'body_reserve.c', 'channel.c', 'confirm.c',
  'conn.c', 'consumer.c', 'deliver.c', 'flow.c', 'heartbeat.c', 'held.c', 'input.c', 'parser.c',
  'pending.c', 'permissions.c', 'prefetch.c', 'publish.c', 'route_cache.c', 'stop.c', 'tenant.c',
  'tx.c', 'validate.c')
