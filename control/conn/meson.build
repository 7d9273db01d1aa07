control_sources += files('authorize.c', 'basic_methods.c', 'channel.c', 'channel_methods.c',
  'checks.c', 'connection.c', 'consumer.c', 'exchange_methods.c', 'handshake.c', 'limits.c',
  'log.c', 'login.c', 'peer_gone.c', 'prefetch.c', 'queue_methods.c', 'reply_to.c', 'request.c',
  'reservation.c', 'unacked.c')
