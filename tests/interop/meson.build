# librabbitmq is needed for the tests alone: the programs build without it.
librabbitmq = dependency('librabbitmq', required: false, disabler: true)

executable('scenarios', 'scenarios.c', dependencies: librabbitmq)
