/* The cache of open descriptors, with least-recently-used eviction. */
#include "drivers/disk/files.h"

#include <string.h>

#include "dataplane/lib/assert.h"

static bool is_free(const struct wh_open_file *file)
{
	return file->fd < 0 && file->users == 0;
}

void wh_open_files_init(struct wh_open_files *files)
{
	files->uses = 0;
	for (size_t at = 0; at < WH_COUNT_OF(files->all); at++)
		files->all[at] = (struct wh_open_file){ .fd = -1 };
}

struct wh_open_file *wh_open_files_use(struct wh_open_files *files, const char *name)
{
	struct wh_open_file *chosen = NULL;

	WH_ASSERT(*name != '\0' && strlen(name) < WH_DISK_NAME_BYTES);
	for (size_t at = 0; at < WH_COUNT_OF(files->all); at++) {
		struct wh_open_file *file = &files->all[at];

		if (file->fd >= 0 && strcmp(file->name, name) == 0) {
			chosen = file;
			break;
		}
		if (is_free(file))
			chosen = file;
	}
	WH_ASSERT(chosen != NULL);
	memcpy(chosen->name, name, strlen(name) + 1);
	chosen->users++;
	chosen->last_use = ++files->uses;
	return chosen;
}

void wh_open_files_forget(struct wh_open_files *files, const char *name)
{
	for (size_t at = 0; at < WH_COUNT_OF(files->all); at++) {
		if (strcmp(files->all[at].name, name) == 0)
			files->all[at].name[0] = '\0';
	}
}

static int take(struct wh_open_file *file)
{
	int fd = file->fd;

	file->fd = -1;
	return fd;
}

int wh_open_files_evict(struct wh_open_files *files)
{
	struct wh_open_file *oldest = NULL;
	size_t count = 0;

	for (size_t at = 0; at < WH_COUNT_OF(files->all); at++) {
		struct wh_open_file *file = &files->all[at];

		count += !is_free(file);
		if (file->fd < 0 || file->users > 0)
			continue;
		if (file->name[0] == '\0')
			return take(file);
		if (oldest == NULL || file->last_use < oldest->last_use)
			oldest = file;
	}
	return count > WH_FILES_CACHED_MAX && oldest != NULL ? take(oldest) : -1;
}
