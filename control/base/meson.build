control_sources += files('base.c', 'completion.c', 'rule.c', 'task.c')
