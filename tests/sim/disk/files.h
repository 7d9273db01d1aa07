/* What the simulated disk holds, and what of that a power cut may undo. It is in memory that
 * outlives the broker's process. */
#pragma once

#include "dataplane/io/disk.h"

#define SECTOR_BYTES 512

struct file {
	char name[WH_DISK_NAME_BYTES], synced_name[WH_DISK_NAME_BYTES]; /* empty for none */
	uint8_t *data;
	size_t bytes, synced_bytes;
	struct wh_list unsynced; /* what each write since the last sync replaced, newest first */
	struct wh_list link;
};

/* Before the first fork. */
void files_start(void);

/* NULL if there is none. */
struct file *files_find(const char *name);

void files_list(wh_disk_name_fn *found, void *context);
size_t files_used_bytes(void);
void files_create(const char *name, size_t bytes);
void files_sync_directory(void);
void files_cut_power(void);

/* An empty name removes the file. */
void file_rename(struct file *file, const char *name);

void files_exchange(struct file *file, struct file *other);

void file_write(struct file *file, size_t offset, const uint8_t *data, size_t bytes);
void file_sync(struct file *file);
