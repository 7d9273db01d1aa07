control_sources += files('alarm.c', 'budget.c', 'control.c', 'paging.c', 'tenant.c')
