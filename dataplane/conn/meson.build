dataplane_sources += files('ack.c', 'admit.c', 'channel.c', 'confirm.c', 'conn.c', 'consumer.c',
  'deliver.c', 'fence.c', 'frames.c', 'heartbeat.c', 'input.c', 'outbox.c', 'publish.c', 'rights.c',
  'staging.c', 'target.c', 'tenant.c', 'transaction.c', 'vet.c')
