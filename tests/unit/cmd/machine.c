#include "tests/unit/cmd/machine.h"

#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOBODY 65534

struct wh_settings settings;
const char *plugin_directory = PLUGINS;

static char root[] = "/tmp/wirehare-machine-XXXXXX";
static char output[16384];

static const char *const files[][2] = {
	{ PCI CARD "/class", "0x020000" },
	{ PCI CARD "/vendor", "0x8086" },
	{ PCI CARD "/device", "0x1572" },
	{ PCI CARD "/numa_node", "1" },
	{ PCI OTHER_CARD "/class", "0x020000" },
	{ PCI OTHER_CARD "/net/eno1", "" },
	{ PCI "0000:00:17.0/class", "0x010601" },
	{ "/sys/kernel/iommu_groups/7/devices/" CARD, "" },
	{ "/sys/kernel/iommu_groups/7/type", "DMA-FQ" },
	{ "/sys/class/net/eno1/flags", "0x1003" },
	{ "/sys/class/net/eno1/mtu", "1500" },
	{ "/sys/class/net/veth0/flags", "0x1003" },
	{ "/sys/class/net/veth0/mtu", "1500" },
	{ "/sys/class/net/veth0/queues/rx-0", "" },
	{ POOL "nr_hugepages", "64" },
	{ POOL "free_hugepages", "64" },
	{ POOL "resv_hugepages", "0" },
	{ NODE_POOL(0) "free_hugepages", "32" },
	{ NODE_POOL(1) "nr_hugepages", "32" },
	{ NODE_POOL(1) "free_hugepages", "32" },
	{ "/sys/devices/system/node/node1/cpulist", "4-7,12-15" },
	{ CPUS "online", "0-15" },
	{ CPUS "isolated", "6-7,14-15" },
	{ CPUS "cpu7/cpufreq/scaling_governor", "performance" },
	{ "/dev/vfio/vfio", "" },
	{ "/dev/vfio/7", "" },
	{ "/proc/meminfo", "MemTotal:  8388608 kB\nCommitLimit:  4194304 kB\nHugetlb:  131072 kB" },
	{ "/proc/net/dev", "Inter-|   Receive\n    lo: 0\n  eno1: 0\n veth0: 0" },
	{ "/proc/net/route", "Iface\tDestination\n" DEFAULT_ROUTE("eno1") SUBNET_ROUTE("eno1") },
	{ "/proc/self/uid_map", "         0          0 4294967295" },
	{ "/proc/self/limits", "Max open files            1024                 524288      files\n"
			       "Max locked memory         8388608              8388608     bytes\n"
			       "Max address space         unlimited            unlimited   bytes" },
	{ PLUGINS "/librte_mempool_ring.so.23.0", "" },
	{ PLUGINS "/librte_net_af_packet.so.23.0", PLUGIN("net_af_packet", "") },
	{ PLUGINS "/librte_net_af_xdp.so.23.0", PLUGIN("net_af_xdp", "") },
	{ PLUGINS "/librte_net_i40e.so.23.0", PLUGIN("net_i40e", "[32902, 5490, 65535, 65535]") },
};

static char *rooted(const char *path)
{
	static char full[PATH_MAX];

	snprintf(full, sizeof(full), "%s%s", root, path);
	return full;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

void drop(const char *path)
{
	nftw(rooted(path), remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

static const char *make_parents(const char *path)
{
	char *full = rooted(path);

	for (char *slash = full + strlen(root) + 1; (slash = strchr(slash, '/')) != NULL; slash++) {
		*slash = '\0';
		mkdir(full, 0755);
		*slash = '/';
	}
	unlink(full);
	return full;
}

void put(const char *path, const char *text)
{
	FILE *file = fopen(make_parents(path), "w");

	cr_assert_not_null(file, "cannot write %s", path);
	fprintf(file, "%s\n", text);
	fclose(file);
}

void put_link(const char *path, const char *target)
{
	cr_assert_eq(symlink(target, make_parents(path)), 0);
}

void forbid(const char *path)
{
	cr_assert_eq(chmod(rooted(path), 0), 0);
}

void set_capabilities(const char *mask)
{
	char text[64];

	snprintf(text, sizeof(text), "PPid:\t42\nCapEff:\t%s", mask);
	put("/proc/self/status", text);
}

void set_limit(const char *line)
{
	put("/proc/self/limits", line);
}

void set_eal_argument(const char *word)
{
	static char *words[1];

	words[0] = (char *)word;
	settings.nic.eal_args = words;
	settings.nic.eal_arg_count = 1;
}

void machine_create(void)
{
	/* Root could open any file. machine_destroy changes back to root, for the sanitizers. */
	cr_assert(getuid() != 0 || seteuid(NOBODY) == 0);
	cr_assert_not_null(mkdtemp(root));
	for (size_t at = 0; at < WH_COUNT_OF(files); at++)
		put(files[at][0], files[at][1]);
	for (unsigned cpu = 0; cpu < 16; cpu++) {
		char path[128], siblings[16];

		snprintf(path, sizeof(path), CPUS "cpu%u/topology/thread_siblings_list", cpu);
		snprintf(siblings, sizeof(siblings), "%u,%u", cpu % 8, cpu % 8 + 8);
		put(path, siblings);
	}
	put_link(PCI CARD "/driver", "../../drivers/vfio-pci");
	put_link(PCI CARD "/iommu_group", "../../kernel/iommu_groups/7");
	put_link(PCI OTHER_CARD "/driver", "../../drivers/igb");
	put_link(PCI "0000:00:17.0/driver", "../../drivers/ahci");
	set_capabilities("000001ffffffffff");
	settings = (struct wh_settings){
		.nic.device = CARD, .cpus = { 6, 7 }, .cpu_count = 2, .memory_bytes = WH_GIB
	};
}

void machine_destroy(void)
{
	drop("");
	cr_assert_eq(seteuid(getuid()), 0);
}

const char *machine_root(void)
{
	return root;
}

void expect(const char *findings)
{
	struct wh_doctor_input input = {
		.settings = &settings,
		.packet_memory_bytes = 51 * WH_MIB,
		.address_space_bytes = 24 * WH_GIB,
		.memory_limit_bytes = 8 * WH_GIB,
		.root = root,
		.plugin_directory = plugin_directory,
	};
	FILE *out = fmemopen(output, sizeof(output), "w");
	bool can_start = wh_doctor_run(&input, out);
	char found[512] = "", severity[8], topic[32];

	fclose(out);
	for (const char *line = output; *line != '\n'; line = strchr(line, '\n') + 1) {
		if (*line != ' ' && sscanf(line, "%7s %31[^:]", severity, topic) == 2 &&
		    strcmp(severity, "ok") != 0)
			snprintf(strchr(found, '\0'), sizeof(found) - strlen(found), "%s%s %s",
				 *found != '\0' ? ", " : "", severity, topic);
	}
	cr_assert_str_eq(found, findings, "expected '%s' in:\n%s", findings, output);
	cr_assert_eq(can_start, strstr(findings, "ERROR") == NULL);
	SAYS(can_start ? "The broker can start" : "The broker cannot start");
}

bool said(const char *text)
{
	return strstr(output, text) != NULL;
}

const char *report(void)
{
	return output;
}
