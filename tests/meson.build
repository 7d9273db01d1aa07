subdir('unit')
subdir('sim')
