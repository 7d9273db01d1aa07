# ./dev fuzz compiles everything for libFuzzer. Any other build replays the seeds, as a test;
# but not one with LTO, which would compile the whole broker again for each target.
if get_option('b_lto')
  subdir_done()
endif

with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')

fuzzing = declare_dependency(
  dependencies: dataplane,
  link_args: with_libfuzzer ? ['-fsanitize=fuzzer'] : [],
  link_whole: static_library('fuzzing', 'fuzz.c', with_libfuzzer ? [] : 'replay.c',
    dependencies: dataplane))

scripted_broker = declare_dependency(
  dependencies: mgmt,
  link_with: static_library('scripted_broker',
    'broker.c', 'client.c', 'disk.c', 'script.c', 'stories.c',
    dependencies: mgmt))

foreach name, parts : {
  'packets': [['packets.c', 'wire.c'], dataplane],
  'session': [['session.c'], scripted_broker],
  'store': [['store.c', 'image.c'], scripted_broker],
  'tables': [['tables.c'], mgmt],
}
  target = executable('fuzz-' + name, parts[0], dependencies: [fuzzing, parts[1]])
  if not with_libfuzzer
    test('seeds_' + name, target, suite: 'fuzz', timeout: 120)
  endif
endforeach
