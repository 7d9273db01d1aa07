/* The limits of a control group, in the layouts that systemd and the container engines make. */
#include "drivers/host/cgroup.h"

#include "tests/unit/cmd/machine.h"

#define GROUPS "/sys/fs/cgroup/"
#define NONE UINT64_MAX

TestSuite(cgroup, .init = machine_create, .fini = machine_destroy);

static void expect_limits(uint64_t memory_bytes, uint64_t millicpus)
{
	struct wh_cgroup_limits limits = wh_cgroup_limits(machine_root());

	cr_assert_eq(limits.memory_bytes, memory_bytes);
	cr_assert_eq(limits.millicpus, millicpus);
}

Test(cgroup, a_container_of_version_2_sees_its_group_as_the_root)
{
	put("/proc/self/cgroup", "0::/");
	put(GROUPS "memory.max", "max");
	put(GROUPS "cpu.max", "max 100000");
	expect_limits(NONE, NONE);
	put(GROUPS "memory.max", "536870912");
	put(GROUPS "cpu.max", "25000 50000");
	expect_limits(512 * WH_MIB, 500);
}

Test(cgroup, the_lowest_limit_on_the_way_to_the_root_counts)
{
	put("/proc/self/cgroup", "0::/pods/one/crio:a:b");
	put(GROUPS "pods/one/crio:a:b/memory.max", "1073741824");
	put(GROUPS "pods/one/crio:a:b/cpu.max", "400000 100000");
	put(GROUPS "pods/memory.max", "2147483648");
	put(GROUPS "pods/cpu.max", "150000 100000");
	put(GROUPS "pods/two/cpu.max", "1000 100000");
	expect_limits(WH_GIB, 1500);
}

Test(cgroup, the_mark_at_which_a_group_is_throttled_is_a_limit)
{
	put("/proc/self/cgroup", "0::/system.slice/wirehare.service");
	put(GROUPS "system.slice/wirehare.service/memory.max", "2147483648");
	put(GROUPS "system.slice/wirehare.service/memory.high", "max");
	expect_limits(2 * WH_GIB, NONE);
	put(GROUPS "system.slice/memory.high", "1073741824");
	expect_limits(WH_GIB, NONE);
}

Test(cgroup, a_service_of_version_1_has_a_path_for_each_controller)
{
	put("/proc/self/cgroup", "5:cpuset:/other\n4:memory:/a/b\n3:cpuacct,cpu:/c\n0::/a/b");
	put_link(GROUPS "cpu", "cpu,cpuacct");
	put(GROUPS "memory/a/b/memory.limit_in_bytes", "9223372036854771712");
	put(GROUPS "cpu,cpuacct/c/cpu.cfs_quota_us", "-1");
	put(GROUPS "cpu,cpuacct/c/cpu.cfs_period_us", "100000");
	expect_limits(NONE, NONE);
	put(GROUPS "memory/a/memory.limit_in_bytes", "268435456");
	put(GROUPS "cpu,cpuacct/c/cpu.cfs_quota_us", "200000");
	expect_limits(256 * WH_MIB, 2000);
}

Test(cgroup, a_container_of_version_1_is_told_a_path_that_it_cannot_see)
{
	put("/proc/self/cgroup", "4:memory:/docker/1f\n3:cpu:/docker/1f");
	put(GROUPS "memory/memory.limit_in_bytes", "268435456");
	put(GROUPS "cpu/cpu.cfs_quota_us", "50000");
	put(GROUPS "cpu/cpu.cfs_period_us", "100000");
	expect_limits(256 * WH_MIB, 500);
}

Test(cgroup, what_is_missing_or_malformed_sets_no_limit)
{
	expect_limits(NONE, NONE);
	put("/proc/self/cgroup", "\nnonsense\n1:cpu\n0::\n0::/");
	put(GROUPS "memory.max", "");
	put(GROUPS "cpu.max", "50000");
	expect_limits(NONE, NONE);
}
