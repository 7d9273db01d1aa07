# ./dev fuzz compiles everything for libFuzzer. Any other build plays mutated seeds, as a test;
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
  dependencies: [mgmt, support],
  link_with: static_library('scripted_broker',
    'broker.c', 'client.c', 'script.c', 'seeds.c',
    dependencies: mgmt))

foreach name, parts : {
  'conn': [['conn.c'], scripted_broker],
  'link': [['link.c', 'link_seeds.c'], lone_replica],
  'packets': [['packets.c', 'wire.c'], dataplane],
  'proxy': [['proxy.c'], dataplane],
  'store': [['store.c', 'image.c'], scripted_broker],
  'tables': [['tables.c'], mgmt],
}
  target = executable('fuzz-' + name, parts[0], dependencies: [fuzzing, parts[1]])
  if not with_libfuzzer
    test('mutants_' + name, target, suite: 'fuzz', timeout: 120)
  endif
endforeach
