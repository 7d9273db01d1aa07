mgmt_sources += files('account.c', 'admin.c', 'buffer.c', 'client.c', 'command.c', 'desk.c',
  'emit.c', 'json.c', 'limit_verbs.c', 'lookup.c', 'outline.c', 'result.c', 'sorted.c', 'verbs.c',
  'verbs_text.c', 'wording.c')

subdir('definitions')
subdir('queue_tools')
subdir('http')
