control_sources += files('audit.c', 'base.c', 'completion.c', 'log.c', 'rule.c', 'service.c',
  'task.c')
