subdir('admin/definitions')
subdir('store')
subdir('ctl')
subdir('daemon/config')
subdir('daemon/doctor')

control = declare_dependency(
  dependencies: [catalog, dataplane, jansson],
  link_with: static_library('control',
    'admin/admin.c', 'admin/columns.c', 'admin/job.c', 'admin/json.c',
    'connection/basic_methods.c', 'connection/channel.c', 'connection/channel_methods.c',
    'connection/connection.c', 'connection/exchange_methods.c', 'connection/handshake.c',
    'connection/queue_methods.c', 'connection/reply_to.c', 'connection/request.c',
    'core/budget.c', 'core/control.c', 'core/ticket.c',
    'ledger/ledger.c', 'ledger/prefetch.c',
    'store/checkpoint.c', 'store/cleaner.c', 'store/loader.c', 'store/open.c', 'store/space.c',
    'store/store.c', 'store/writer.c',
    'topology/arguments.c', 'topology/durable.c', 'topology/equivalence.c', 'topology/exchange.c',
    'topology/queue.c', 'topology/subscription.c',
    dependencies: [catalog, dataplane, jansson]))

parse_sources = files('daemon/parse.c')

# What wirehare and wirehare-perf both start up with.
start_up = declare_dependency(
  link_with: static_library('start_up',
    parse_sources, 'daemon/command_line.c', 'daemon/log.c', 'daemon/nic_options.c',
    dependencies: kernel_drivers))

daemon_sources = config_sources + socket_path_sources + files(
  'daemon/admin_socket.c', 'daemon/broker.c', 'daemon/capture.c', 'daemon/main.c',
  'daemon/settings.c', 'daemon/worker.c')

subdir('http')
