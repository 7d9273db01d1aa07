/* Checks the huge pages for the packet buffers, and ordinary memory for the rest. */
#include <inttypes.h>
#include <unistd.h>

#include "control/cmd/doctor/check.h"

#define SMALL_PAGE_BYTES (2 * WH_MIB)
#define ALL_NODES (-1)

static const uint64_t page_sizes[] = { SMALL_PAGE_BYTES, WH_GIB };

static const char *pool_of(struct wh_check_ctx *ctx, int node, uint64_t page_bytes)
{
	const char *owner = node == ALL_NODES ? "/sys/kernel/mm"
					      : wh_doctor_format(ctx, WH_NODES "/node%d", node);

	return wh_doctor_format(ctx, "%s/hugepages/hugepages-%" PRIu64 "kB", owner,
				page_bytes / WH_KIB);
}

/* The kernel counts reserved pages only for the whole machine, not by node. */
static uint64_t free_pages(struct wh_check_ctx *ctx, int node, uint64_t page_bytes)
{
	const char *all = pool_of(ctx, ALL_NODES, page_bytes);
	uint64_t unused = wh_doctor_read_number(ctx, "%s/free_hugepages", all);
	uint64_t reserved = wh_doctor_read_number(ctx, "%s/resv_hugepages", all);
	uint64_t here =
		wh_doctor_read_number(ctx, "%s/free_hugepages", pool_of(ctx, node, page_bytes));

	return WH_MIN(here, unused - WH_MIN(reserved, unused));
}

static uint64_t pages_needed(const struct wh_check_ctx *ctx, uint64_t page_bytes)
{
	return wh_align_up(ctx->input->packet_memory_bytes, page_bytes) / page_bytes;
}

static void report_missing_pages(struct wh_check_ctx *ctx, int node, const char *where)
{
	const char *pool = pool_of(ctx, node, SMALL_PAGE_BYTES);
	uint64_t total = wh_doctor_read_number(ctx, "%s/nr_hugepages", pool);
	uint64_t unused = free_pages(ctx, node, SMALL_PAGE_BYTES);
	uint64_t needed = pages_needed(ctx, SMALL_PAGE_BYTES);

	wh_doctor_report(
		ctx, ctx->needs_huge_pages ? WH_ERROR : WH_ADVICE, "huge pages",
		"the packet buffers %s %" PRIu64 " pages of 2 MiB%s, and %" PRIu64 " are free",
		ctx->needs_huge_pages ? "need" : "would be faster in", needed, where, unused);
	if (wh_doctor_access(ctx, F_OK, "%s", pool))
		wh_doctor_fix(ctx, "echo %" PRIu64 " > %s/nr_hugepages", total + needed - unused,
			      pool);
	else
		wh_doctor_fix(ctx, "# this kernel has none: boot one with CONFIG_HUGETLBFS");
}

/* The broker's huge pages have no files, so it needs no hugetlbfs mount. DPDK still opens a mount
 * that it finds, which must therefore be readable. */
static void check_mounts(struct wh_check_ctx *ctx)
{
	const char *wanted = wh_doctor_eal_argument(ctx, "--huge-dir");
	bool is_mounted = false;

	for (const char *line = wh_doctor_read(ctx, "/proc/mounts"); *line != '\0';
	     line = wh_doctor_next_line(line)) {
		char point[256], kind[16];

		if (sscanf(line, "%*s %255s %15s", point, kind) != 2 ||
		    strcmp(kind, "hugetlbfs") != 0 ||
		    (wanted != NULL && !wh_bytes_start_with(wh_text(wanted), wh_text(point))))
			continue;
		is_mounted = true;
		if (!wh_doctor_access(ctx, R_OK | X_OK, "%s", point)) {
			wh_doctor_report(ctx, WH_ERROR, "huge pages",
					 "DPDK opens the mount %s, which this user may not read",
					 point);
			wh_doctor_fix(ctx, "chmod a+rx %s", point);
		}
		/* DPDK uses only the first mount. */
		break;
	}
	if (wanted != NULL && !is_mounted) {
		wh_doctor_report(ctx, WH_ERROR, "huge pages",
				 "no hugetlbfs is mounted on --huge-dir %s", wanted);
		wh_doctor_fix(ctx, "mkdir -p %s && mount -t hugetlbfs none %s", wanted, wanted);
	}
}

/* A control group or its ancestors can limit huge pages, as a container's often does. */
static void check_control_group(struct wh_check_ctx *ctx)
{
	const char *found = wh_doctor_field(wh_doctor_read(ctx, "/proc/self/cgroup"), "0::");
	const char *group = found != NULL ? found : "";
	uint64_t bytes = pages_needed(ctx, ctx->page_bytes) * ctx->page_bytes;

	for (const char *end = strchrnul(group, '\n'); end != NULL;
	     end = memrchr(group, '/', (size_t)(end - group))) {
		const char *file = wh_doctor_format(ctx, "/sys/fs/cgroup%.*s/hugetlb.%s.max",
						    (int)(end - group), group,
						    ctx->page_bytes == WH_GIB ? "1GB" : "2MB");
		const char *limit = wh_doctor_read(ctx, "%s", file);

		if (*limit == '\0' || *limit == 'm' || wh_doctor_number(limit) >= bytes)
			continue;
		wh_doctor_report(ctx, WH_ERROR, "huge pages",
				 "this control group may use only %" PRIu64 " MiB of them",
				 wh_doctor_number(limit) / WH_MIB);
		wh_doctor_fix(ctx, "echo %" PRIu64 " > %s", bytes, file);
		return;
	}
}

/* Without an IOMMU a card is given physical addresses, and only huge pages are sure not to move. */
static void check_no_huge(struct wh_check_ctx *ctx)
{
	if (ctx->card == NULL || ctx->pins_memory) {
		wh_doctor_report(ctx, WH_PASSED, "huge pages", "--no-huge does without them");
		return;
	}
	wh_doctor_report(ctx, WH_ERROR, "huge pages",
			 "without an IOMMU the card cannot do without them");
	wh_doctor_fix(ctx, "# leave out --no-huge");
}

void wh_check_huge_pages(struct wh_check_ctx *ctx)
{
	bool has_nodes = ctx->node >= 0 && wh_doctor_glob(ctx, WH_NODES "/node[0-9]*").count > 1;
	int node = has_nodes ? ctx->node : ALL_NODES;
	const char *where = has_nodes ? wh_doctor_format(ctx, " on the card's node, %d", node) : "";

	if (wh_doctor_eal_argument(ctx, "--no-huge") != NULL) {
		check_no_huge(ctx);
		return;
	}
	for (size_t at = 0; at < WH_COUNT_OF(page_sizes) && ctx->page_bytes == 0; at++) {
		if (free_pages(ctx, node, page_sizes[at]) >= pages_needed(ctx, page_sizes[at]))
			ctx->page_bytes = page_sizes[at];
	}
	if (ctx->page_bytes == 0) {
		report_missing_pages(ctx, node, where);
		return;
	}

	unsigned errors = ctx->counts[WH_ERROR];

	check_mounts(ctx);
	check_control_group(ctx);
	if (ctx->counts[WH_ERROR] == errors)
		wh_doctor_report(ctx, WH_PASSED, "huge pages",
				 "the packet buffers need %" PRIu64 " pages of %" PRIu64
				 " MiB%s, and %" PRIu64 " are free",
				 pages_needed(ctx, ctx->page_bytes), ctx->page_bytes / WH_MIB,
				 where, free_pages(ctx, node, ctx->page_bytes));
}

static uint64_t meminfo_bytes(const char *stats, const char *name)
{
	return wh_doctor_number(wh_doctor_field(stats, name)) * WH_KIB;
}

void wh_check_memory(struct wh_check_ctx *ctx)
{
	const char *stats = wh_doctor_read(ctx, "/proc/meminfo");
	uint64_t ordinary = meminfo_bytes(stats, "MemTotal:") - meminfo_bytes(stats, "Hugetlb:");
	uint64_t room = WH_MIN(ordinary, ctx->input->memory_limit_bytes);
	uint64_t budget = ctx->settings->memory_bytes;

	if (budget <= room / 10 * 9) {
		wh_doctor_report(ctx, WH_PASSED, "memory",
				 "the budget is %" PRIu64 " MiB of %" PRIu64, budget / WH_MIB,
				 room / WH_MIB);
	} else {
		wh_doctor_report(
			ctx, WH_ADVICE, "memory",
			"the budget is %" PRIu64 " MiB of %" PRIu64
			" outside huge pages, so the kernel may kill the broker before it blocks "
			"publishers",
			budget / WH_MIB, room / WH_MIB);
		wh_doctor_fix(ctx, "# give --memory %" PRIu64 "M", room / 2 / WH_MIB);
	}
	if (wh_doctor_read_number(ctx, "/proc/sys/vm/overcommit_memory") == 2 &&
	    meminfo_bytes(stats, "Committed_AS:") + ctx->input->address_space_bytes >
		    meminfo_bytes(stats, "CommitLimit:")) {
		wh_doctor_report(
			ctx, WH_ERROR, "memory",
			"the broker reserves %zu MiB of address space, which strict overcommit "
			"refuses",
			ctx->input->address_space_bytes / WH_MIB);
		wh_doctor_fix(ctx, "sysctl vm.overcommit_memory=0");
	}
}
