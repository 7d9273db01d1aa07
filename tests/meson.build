subdir('unit')
subdir('sim')
subdir('fuzz')
subdir('interop')
