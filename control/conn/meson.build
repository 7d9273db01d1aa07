control_sources += files('basic_methods.c', 'channel.c', 'channel_methods.c', 'connection.c',
  'consumer.c', 'desertion.c', 'exchange_methods.c', 'handshake.c', 'login.c', 'prefetch.c',
  'queue_methods.c', 'reply_to.c', 'request.c', 'rights.c', 'room.c', 'unacked.c')
