control_sources += files('base.c', 'completion.c', 'rule.c', 'service.c', 'task.c')
