/* Huge pages for the packet buffers, and ordinary memory for the rest. */
#include <inttypes.h>
#include <unistd.h>

#include "control/cmd/doctor/exam.h"

#define SMALL_PAGE_BYTES (2 * WH_MIB)
#define ALL_NODES (-1)

static const uint64_t page_sizes[] = { SMALL_PAGE_BYTES, WH_GIB };

static const char *pool_of(struct wh_exam *exam, int node, uint64_t page_bytes)
{
	const char *owner = node == ALL_NODES ? "/sys/kernel/mm"
					      : wh_exam_format(exam, WH_NODES "/node%d", node);

	return wh_exam_format(exam, "%s/hugepages/hugepages-%" PRIu64 "kB", owner,
			      page_bytes / WH_KIB);
}

/* Reservations are not kept by node. */
static uint64_t free_pages(struct wh_exam *exam, int node, uint64_t page_bytes)
{
	const char *all = pool_of(exam, ALL_NODES, page_bytes);
	uint64_t unused = wh_exam_number(wh_exam_read(exam, "%s/free_hugepages", all));
	uint64_t promised = wh_exam_number(wh_exam_read(exam, "%s/resv_hugepages", all));
	uint64_t here = wh_exam_number(
		wh_exam_read(exam, "%s/free_hugepages", pool_of(exam, node, page_bytes)));

	return WH_MIN(here, unused - WH_MIN(promised, unused));
}

static uint64_t pages_needed(const struct wh_exam *exam, uint64_t page_bytes)
{
	return wh_align_up(exam->subject->packet_memory_bytes, page_bytes) / page_bytes;
}

static void ask_for_pages(struct wh_exam *exam, int node, const char *where)
{
	const char *pool = pool_of(exam, node, SMALL_PAGE_BYTES);
	uint64_t total = wh_exam_number(wh_exam_read(exam, "%s/nr_hugepages", pool));
	uint64_t unused = free_pages(exam, node, SMALL_PAGE_BYTES);
	uint64_t needed = pages_needed(exam, SMALL_PAGE_BYTES);

	wh_exam_say(exam, exam->needs_huge_pages ? WH_ERROR : WH_ADVICE, "huge pages",
		    "the packet buffers %s %" PRIu64 " pages of 2 MiB%s, and %" PRIu64 " are free",
		    exam->needs_huge_pages ? "need" : "would be faster in", needed, where, unused);
	if (wh_exam_may(exam, F_OK, "%s", pool))
		wh_exam_mend(exam, "echo %" PRIu64 " > %s/nr_hugepages", total + needed - unused,
			     pool);
	else
		wh_exam_mend(exam, "# this kernel has none: boot one with CONFIG_HUGETLBFS");
}

/* The broker's pages have no files, so it needs no mount. DPDK still opens any that it finds. */
static void check_mounts(struct wh_exam *exam)
{
	const char *wanted = wh_exam_eal_argument(exam, "--huge-dir");
	bool is_mounted = false;

	for (const char *line = wh_exam_read(exam, "/proc/mounts"); *line != '\0';
	     line = wh_exam_next_line(line)) {
		char point[256], kind[16];

		if (sscanf(line, "%*s %255s %15s", point, kind) != 2 ||
		    strcmp(kind, "hugetlbfs") != 0 ||
		    (wanted != NULL && !wh_bytes_start_with(wh_text(wanted), wh_text(point))))
			continue;
		is_mounted = true;
		if (!wh_exam_may(exam, R_OK | X_OK, "%s", point)) {
			wh_exam_say(exam, WH_ERROR, "huge pages",
				    "DPDK opens the mount %s, which this user may not read", point);
			wh_exam_mend(exam, "chmod a+rx %s", point);
		}
		/* It settles for the first. */
		break;
	}
	if (wanted != NULL && !is_mounted) {
		wh_exam_say(exam, WH_ERROR, "huge pages",
			    "no hugetlbfs is mounted on --huge-dir %s", wanted);
		wh_exam_mend(exam, "mkdir -p %s && mount -t hugetlbfs none %s", wanted, wanted);
	}
}

/* As in a container that was not granted any. */
static void check_control_group(struct wh_exam *exam)
{
	const char *found = wh_exam_field(wh_exam_read(exam, "/proc/self/cgroup"), "0::");
	const char *group = found != NULL ? found : "";
	uint64_t bytes = pages_needed(exam, exam->page_bytes) * exam->page_bytes;

	for (const char *end = strchrnul(group, '\n'); end != NULL;
	     end = memrchr(group, '/', (size_t)(end - group))) {
		const char *file = wh_exam_format(exam, "/sys/fs/cgroup%.*s/hugetlb.%s.max",
						  (int)(end - group), group,
						  exam->page_bytes == WH_GIB ? "1GB" : "2MB");
		const char *limit = wh_exam_read(exam, "%s", file);

		if (*limit == '\0' || *limit == 'm' || wh_exam_number(limit) >= bytes)
			continue;
		wh_exam_say(exam, WH_ERROR, "huge pages",
			    "this control group may use only %" PRIu64 " MiB of them",
			    wh_exam_number(limit) / WH_MIB);
		wh_exam_mend(exam, "echo %" PRIu64 " > %s", bytes, file);
		return;
	}
}

/* A card whose memory nobody pins for it is given physical addresses, which must not move. */
static void check_no_huge(struct wh_exam *exam)
{
	if (exam->card == NULL || exam->pins_memory) {
		wh_exam_say(exam, WH_FINE, "huge pages", "--no-huge does without them");
		return;
	}
	wh_exam_say(exam, WH_ERROR, "huge pages",
		    "without an IOMMU the card cannot do without them");
	wh_exam_mend(exam, "# leave out --no-huge");
}

void wh_exam_huge_pages(struct wh_exam *exam)
{
	bool has_nodes = exam->node >= 0 && wh_exam_find(exam, WH_NODES "/node[0-9]*").count > 1;
	int node = has_nodes ? exam->node : ALL_NODES;
	const char *where = has_nodes ? wh_exam_format(exam, " on the card's node, %d", node) : "";

	if (wh_exam_eal_argument(exam, "--no-huge") != NULL) {
		check_no_huge(exam);
		return;
	}
	for (size_t at = 0; at < WH_COUNT_OF(page_sizes) && exam->page_bytes == 0; at++) {
		if (free_pages(exam, node, page_sizes[at]) >= pages_needed(exam, page_sizes[at]))
			exam->page_bytes = page_sizes[at];
	}
	if (exam->page_bytes == 0) {
		ask_for_pages(exam, node, where);
		return;
	}

	unsigned errors = exam->counts[WH_ERROR];

	check_mounts(exam);
	check_control_group(exam);
	if (exam->counts[WH_ERROR] == errors)
		wh_exam_say(exam, WH_FINE, "huge pages",
			    "the packet buffers need %" PRIu64 " pages of %" PRIu64
			    " MiB%s, and %" PRIu64 " are free",
			    pages_needed(exam, exam->page_bytes), exam->page_bytes / WH_MIB, where,
			    free_pages(exam, node, exam->page_bytes));
}

static uint64_t figure_bytes(const char *stats, const char *name)
{
	return wh_exam_number(wh_exam_field(stats, name)) * WH_KIB;
}

void wh_exam_memory(struct wh_exam *exam)
{
	const char *stats = wh_exam_read(exam, "/proc/meminfo");
	uint64_t ordinary = figure_bytes(stats, "MemTotal:") - figure_bytes(stats, "Hugetlb:");
	uint64_t room = WH_MIN(ordinary, exam->subject->memory_limit_bytes);
	uint64_t budget = exam->settings->memory_bytes;

	if (budget <= room / 10 * 9) {
		wh_exam_say(exam, WH_FINE, "memory", "the budget is %" PRIu64 " MiB of %" PRIu64,
			    budget / WH_MIB, room / WH_MIB);
	} else {
		wh_exam_say(
			exam, WH_ADVICE, "memory",
			"the budget is %" PRIu64 " MiB of %" PRIu64
			" outside huge pages, so the kernel may kill the broker before it blocks "
			"publishers",
			budget / WH_MIB, room / WH_MIB);
		wh_exam_mend(exam, "# give --memory %" PRIu64 "M", room / 2 / WH_MIB);
	}
	if (wh_exam_number(wh_exam_read(exam, "/proc/sys/vm/overcommit_memory")) == 2 &&
	    figure_bytes(stats, "Committed_AS:") + exam->subject->address_space_bytes >
		    figure_bytes(stats, "CommitLimit:")) {
		wh_exam_say(exam, WH_ERROR, "memory",
			    "the broker reserves %zu MiB of address space, which strict overcommit "
			    "refuses",
			    exam->subject->address_space_bytes / WH_MIB);
		wh_exam_mend(exam, "sysctl vm.overcommit_memory=0");
	}
}
