# librabbitmq is needed for the tests alone: the programs build without it.
librabbitmq = dependency('librabbitmq', required: false)

if librabbitmq.found()
  programs += executable('scenarios', 'scenarios.c', dependencies: librabbitmq)
endif
