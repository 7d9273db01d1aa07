/* Each line of /proc/self/cgroup is ID:CONTROLLERS:PATH, and version 2's names no controller. A
 * container may be shown the whole path, but have only its own group mounted. The walk towards the
 * root then finds no file until it reaches the mount point, which has the container's limits. */
#include "drivers/host/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_BYTES 64

/* Returns the number in that column of the file, or 0 if there is none, as for "max" and "-1". */
static uint64_t read_number(const char *directory, const char *name, unsigned column)
{
	char path[PATH_MAX + NAME_MAX], text[TEXT_BYTES];
	uint64_t number = 0;

	snprintf(path, sizeof(path), "%s/%s", directory, name);

	FILE *file = fopen(path, "re");

	if (file == NULL)
		return 0;

	char *rest = fgets(text, sizeof(text), file), *word = NULL;

	for (unsigned at = 0; at <= column; at++)
		word = strsep(&rest, " ");
	if (word != NULL && *word != '-')
		number = strtoull(word, NULL, 10);
	fclose(file);
	return number;
}

static void limit_memory(struct wh_cgroup_limits *limits, uint64_t bytes)
{
	/* Version 1 shows no limit as INT64_MAX, rounded down to a page. */
	if (bytes > 0 && bytes < INT64_MAX / 2)
		limits->memory_bytes = WH_MIN(limits->memory_bytes, bytes);
}

static void limit_cpu(struct wh_cgroup_limits *limits, uint64_t quota_us, uint64_t period_us)
{
	if (quota_us > 0 && period_us > 0)
		limits->millicpus = WH_MIN(limits->millicpus, quota_us * WH_MILLICPUS / period_us);
}

/* A group has only the files of its own version and controllers. Above memory.high nothing is
 * killed, but a group without swap is slowed almost to a halt. */
static void read_group(struct wh_cgroup_limits *limits, const char *group)
{
	limit_memory(limits, read_number(group, "memory.max", 0));
	limit_memory(limits, read_number(group, "memory.high", 0));
	limit_memory(limits, read_number(group, "memory.limit_in_bytes", 0));
	limit_cpu(limits, read_number(group, "cpu.max", 0), read_number(group, "cpu.max", 1));
	limit_cpu(limits, read_number(group, "cpu.cfs_quota_us", 0),
		  read_number(group, "cpu.cfs_period_us", 0));
}

static void read_hierarchy(struct wh_cgroup_limits *limits, const char *root,
			   const char *controller, const char *path)
{
	char group[PATH_MAX];
	int bytes = snprintf(group, sizeof(group), "%s/sys/fs/cgroup/%s%s", root, controller, path);

	if (bytes < 0 || (size_t)bytes >= sizeof(group))
		return;

	char *below_mount = group + bytes - strlen(path);

	for (char *end = group + bytes; end != NULL; end = strrchr(below_mount, '/')) {
		*end = '\0';
		read_group(limits, group);
	}
}

struct wh_cgroup_limits wh_cgroup_limits(const char *root)
{
	struct wh_cgroup_limits limits = { UINT64_MAX, UINT64_MAX };
	char line[PATH_MAX];

	snprintf(line, sizeof(line), "%s/proc/self/cgroup", root);

	FILE *groups = fopen(line, "re");

	if (groups == NULL)
		return limits;
	while (fgets(line, sizeof(line), groups) != NULL) {
		char *path = line;

		line[strcspn(line, "\n")] = '\0';
		strsep(&path, ":");

		char *controllers = strsep(&path, ":");

		/* Where controllers share a mount, such as cpu,cpuacct, each has a link to it. */
		for (const char *name;
		     path != NULL && (name = strsep(&controllers, ",")) != NULL;) {
			if (*name == '\0' || strcmp(name, "memory") == 0 ||
			    strcmp(name, "cpu") == 0)
				read_hierarchy(&limits, root, name, path);
		}
	}
	fclose(groups);
	return limits;
}
