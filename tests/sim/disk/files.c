#include "tests/sim/disk/files.h"

#include <stdio.h>
#include <string.h>

#include "dataplane/lib/heap.h"
#include "tests/sim/coverage.h"
#include "tests/sim/run.h"

#define HEAP_BYTES WH_GIB

struct overwritten {
	struct wh_list link;
	size_t offset, bytes;
	uint8_t data[];
};

struct renaming {
	struct wh_list link;
	struct file *file;
	char name[WH_DISK_NAME_BYTES];
	bool follows; /* it lasts if and only if the one before it does */
};

static struct {
	struct wh_heap heap;
	struct wh_list files;
	struct wh_list renamings; /* since the directory was synced, oldest first */
} * medium;

void files_start(void)
{
	medium = reserve_shared(sizeof(*medium));
	wh_heap_init(&medium->heap, reserve_shared(HEAP_BYTES), HEAP_BYTES);
	wh_list_init(&medium->files);
	wh_list_init(&medium->renamings);
}

static struct file *file_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct file, link);
}

struct file *files_find(const char *name)
{
	WH_LIST_FOR_EACH(link, &medium->files) {
		if (strcmp(file_of(link)->name, name) == 0)
			return file_of(link);
	}
	return NULL;
}

void files_list(wh_disk_name_fn *found, void *context)
{
	WH_LIST_FOR_EACH(link, &medium->files) {
		if (file_of(link)->name[0] != 0)
			found(context, file_of(link)->name);
	}
}

size_t files_used_bytes(void)
{
	size_t used = 0;

	WH_LIST_FOR_EACH(link, &medium->files)
		used += file_of(link)->name[0] != 0 ? file_of(link)->bytes : 0;
	return used;
}

static void set_name(struct file *file, const char *name)
{
	struct file *replaced = name[0] != 0 ? files_find(name) : NULL;

	if (replaced != NULL)
		replaced->name[0] = 0;
	snprintf(file->name, sizeof(file->name), "%s", name);
}

void file_rename(struct file *file, const char *name)
{
	struct renaming *renaming = wh_heap_alloc(&medium->heap, sizeof(*renaming));

	*renaming = (struct renaming){ .file = file };
	snprintf(renaming->name, sizeof(renaming->name), "%s", name);
	wh_list_append(&medium->renamings, &renaming->link);
	set_name(file, name);
}

void files_exchange(struct file *file, struct file *other)
{
	char name[WH_DISK_NAME_BYTES], other_name[WH_DISK_NAME_BYTES];

	memcpy(name, file->name, sizeof(name));
	memcpy(other_name, other->name, sizeof(name));
	file_rename(file, other_name);
	file_rename(other, name);
	WH_CONTAINER_OF(medium->renamings.prev, struct renaming, link)->follows = true;
}

static void lengthen(struct file *file, size_t bytes)
{
	if (bytes <= file->bytes)
		return;
	file->data = wh_heap_resize(&medium->heap, file->data, file->bytes, bytes);
	memset(file->data + file->bytes, 0, bytes - file->bytes);
	file->bytes = bytes;
}

void files_create(const char *name, size_t bytes)
{
	struct file *file = wh_heap_zalloc(&medium->heap, sizeof(*file));

	wh_list_init(&file->unsynced);
	/* At either end, since a listing is in no order. */
	wh_list_append(chance(50) ? &medium->files : medium->files.next, &file->link);
	lengthen(file, bytes);
	file_rename(file, name);
}

void file_write(struct file *file, size_t offset, const uint8_t *data, size_t bytes)
{
	struct overwritten *old = wh_heap_alloc(&medium->heap, sizeof(*old) + bytes);

	lengthen(file, offset + bytes);
	old->offset = offset;
	old->bytes = bytes;
	memcpy(old->data, file->data + offset, bytes);
	wh_list_append(file->unsynced.next, &old->link);
	memcpy(file->data + offset, data, bytes);
}

void file_sync(struct file *file)
{
	while (!wh_list_empty(&file->unsynced))
		wh_heap_free(&medium->heap, wh_list_pop(&file->unsynced));
	file->synced_bytes = file->bytes;
}

void files_sync_directory(void)
{
	while (!wh_list_empty(&medium->renamings))
		wh_heap_free(&medium->heap, wh_list_pop(&medium->renamings));
	WH_LIST_FOR_EACH(link, &medium->files) {
		struct file *file = file_of(link);

		memcpy(file->synced_name, file->name, sizeof(file->name));
		if (file->name[0] != 0)
			continue;
		file_sync(file);
		wh_list_remove(link);
		wh_heap_free(&medium->heap, file->data);
		wh_heap_free(&medium->heap, file);
	}
}

static void garble(uint8_t *sector)
{
	if (chance(50)) {
		sector[draw(SECTOR_BYTES)] ^= wh_bit(draw(8));
		return;
	}
	for (size_t at = draw(2) * draw(SECTOR_BYTES); at < SECTOR_BYTES; at++)
		sector[at] = (uint8_t)draw(256);
}

static void lose_writes(struct file *file)
{
	unsigned harmed = PICK(0, 2, 20, 50, 95, 100), garbled = PICK(0, 0, 30, 100);

	WH_LIST_FOR_EACH(link, &file->unsynced) {
		const struct overwritten *old = WH_CONTAINER_OF(link, struct overwritten, link);

		for (size_t at = 0; at < old->bytes; at += SECTOR_BYTES) {
			if (!chance(harmed))
				continue;
			cover(EVENT_SECTOR_LOST);
			if (chance(garbled))
				garble(file->data + old->offset + at);
			else
				memcpy(file->data + old->offset + at, old->data + at, SECTOR_BYTES);
		}
	}

	size_t added_sectors = (file->bytes - file->synced_bytes) / SECTOR_BYTES;

	if (chance(50))
		file->bytes = file->synced_bytes + draw(2) * draw(added_sectors + 1) * SECTOR_BYTES;
	file_sync(file);
}

void files_cut_power(void)
{
	unsigned lost = PICK(0, 30, 70, 100);
	bool lasts = false;

	WH_LIST_FOR_EACH(link, &medium->files) {
		struct file *file = file_of(link);

		lose_writes(file);
		memcpy(file->name, file->synced_name, sizeof(file->name));
	}
	WH_LIST_FOR_EACH(link, &medium->renamings) {
		const struct renaming *renaming = WH_CONTAINER_OF(link, struct renaming, link);

		lasts = renaming->follows ? lasts : !chance(lost);
		if (lasts) {
			set_name(renaming->file, renaming->name);
			continue;
		}
		cover(EVENT_NAME_LOST);
		TRACE("disk: the change of a name to '%s' is lost", renaming->name);
	}
	files_sync_directory();
}
