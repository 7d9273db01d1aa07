subdir('admin/definitions')
subdir('store')
subdir('ctl')
subdir('daemon/config')
subdir('daemon/doctor')

control_needs = [catalog, dataplane, jansson, threads, dependency('libcrypto'),
  dependency('libpcre2-8')]

control = declare_dependency(
  dependencies: control_needs,
  link_with: static_library('control',
    'access/founding.c', 'access/kept.c', 'access/password.c', 'access/pattern.c',
    'access/permission.c', 'access/topic_permission.c', 'access/user.c', 'access/vhost.c',
    'admin/account.c', 'admin/admin.c', 'admin/buffer.c', 'admin/client.c', 'admin/command.c',
    'admin/desk.c', 'admin/emit.c', 'admin/json.c', 'admin/lookup.c', 'admin/outline.c',
    'admin/result.c', 'admin/sorted.c', 'admin/wording.c',
    'admin/queue_tools/browse.c', 'admin/queue_tools/explain.c', 'admin/queue_tools/move.c',
    'admin/queue_tools/replay.c', 'admin/queue_tools/transfer.c',
    'admin/job/action.c', 'admin/job/change.c', 'admin/job/columns.c', 'admin/job/job.c',
    'admin/job/listing.c', 'admin/job/messages.c', 'admin/job/status.c',
    'admin/job/tenants.c',
    'connection/basic_methods.c', 'connection/channel.c', 'connection/channel_methods.c',
    'connection/connection.c', 'connection/desertion.c',
    'connection/exchange_methods.c', 'connection/handshake.c',
    'connection/login.c', 'connection/queue_methods.c', 'connection/reply_to.c',
    'connection/request.c', 'connection/rights.c', 'connection/room.c',
    'core/alarm.c', 'core/budget.c', 'core/control.c', 'core/paging.c', 'core/tenant.c',
    'core/ticket.c',
    'ledger/ledger.c', 'ledger/prefetch.c',
    'store/batch.c', 'store/bounce.c', 'store/checkpoint.c', 'store/checkpoint_files.c',
    'store/cleaner.c', 'store/loader.c', 'store/open.c', 'store/plan.c', 'store/reserve.c',
    'store/space.c', 'store/store.c', 'store/sweep.c', 'store/writer.c',
    'topology/arguments.c', 'topology/attempts.c', 'topology/chore.c', 'topology/deletion.c',
    'topology/durable.c', 'topology/equivalence.c', 'topology/exchange.c', 'topology/holder.c',
    'topology/policy.c', 'topology/policy_terms.c', 'topology/queue.c', 'topology/restore.c',
    'topology/subscription.c',
    dependencies: control_needs))

parse_sources = files('daemon/parse.c')

# What wirehare and wirehare-perf both start up with.
start_up = declare_dependency(
  link_with: static_library('start_up',
    parse_sources, 'daemon/command_line.c', 'daemon/log.c', 'daemon/nic_options.c',
    dependencies: kernel_drivers))

daemon_sources = config_sources + socket_path_sources + files(
  'admin/limit_verbs.c', 'admin/verbs.c', 'admin/verbs_text.c',
  'daemon/admin_socket.c', 'daemon/broker.c', 'daemon/capture.c', 'daemon/descriptors.c',
  'daemon/listeners.c', 'daemon/main.c', 'daemon/opening.c', 'daemon/settings.c', 'daemon/status.c',
  'daemon/transports.c', 'daemon/worker.c')

subdir('http')
