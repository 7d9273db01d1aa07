control_sources += files('arguments.c', 'chore.c', 'deletion.c', 'delivery_counts.c', 'durable.c',
  'equivalence.c', 'exchange.c', 'founding.c', 'holder.c', 'kept.c', 'password.c', 'pattern.c',
  'permission.c', 'policy.c', 'policy_terms.c', 'queue.c', 'restore.c', 'topic_permission.c',
  'user.c', 'vhost.c')
