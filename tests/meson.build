subdir('unit')
subdir('sim')
subdir('interop')
