subdir('base')
subdir('net')
