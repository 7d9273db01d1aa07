control_sources += files('admission.c', 'alarm.c', 'grant.c', 'paging.c', 'tenant.c')
