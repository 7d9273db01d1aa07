/* The files of the in-memory disk, with undo logs of what a power cut may lose. */
#include <stdio.h>
#include <sys/mman.h>

#include "tests/support/private.h"

#define HEAP_BYTES WH_GIB

/* The bytes that one write replaced. */
struct undo {
	struct wh_list link;
	size_t offset, bytes;
	uint8_t data[];
};

struct rename {
	struct wh_list link;
	struct memory_file *file;
	char name[WH_DISK_NAME_BYTES];
	bool is_paired; /* it survives a power cut if and only if the previous rename does */
};

void files_reset(struct memory_disk *disk)
{
	size_t head_bytes = wh_align_up(sizeof(*disk->medium), WH_CACHE_LINE);

	if (disk->medium == NULL)
		disk->medium = mmap(NULL, head_bytes + HEAP_BYTES, PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(disk->medium != MAP_FAILED, "no address space for a disk");
	wh_heap_init(&disk->medium->heap, (uint8_t *)disk->medium + head_bytes, HEAP_BYTES);
	wh_list_init(&disk->medium->files);
	wh_list_init(&disk->medium->renames);
	disk->medium->is_hogged = false;
}

static struct memory_file *file_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct memory_file, link);
}

struct memory_file *memory_disk_find(const struct memory_disk *disk, const char *name)
{
	WH_LIST_FOR_EACH(link, &disk->medium->files) {
		if (strcmp(file_of(link)->name, name) == 0)
			return file_of(link);
	}
	return NULL;
}

void files_list(const struct memory_disk *disk, wh_disk_name_fn *found, void *context)
{
	WH_LIST_FOR_EACH(link, &disk->medium->files) {
		if (file_of(link)->name[0] != 0)
			found(context, file_of(link)->name);
	}
}

size_t memory_disk_used_bytes(const struct memory_disk *disk)
{
	size_t used = 0;

	WH_LIST_FOR_EACH(link, &disk->medium->files)
		used += file_of(link)->name[0] != 0 ? file_of(link)->bytes : 0;
	return used;
}

size_t memory_disk_file_count(const struct memory_disk *disk)
{
	size_t count = 0;

	WH_LIST_FOR_EACH(link, &disk->medium->files)
		count += file_of(link)->name[0] != 0;
	return count;
}

bool memory_disk_is_synced(const struct memory_disk *disk)
{
	bool is_synced = wh_list_empty(&disk->medium->renames);

	WH_LIST_FOR_EACH(link, &disk->medium->files)
		is_synced &= wh_list_empty(&file_of(link)->undo);
	return is_synced;
}

static void set_name(struct memory_disk *disk, struct memory_file *file, const char *name)
{
	struct memory_file *replaced = name[0] != 0 ? memory_disk_find(disk, name) : NULL;

	if (replaced != NULL)
		replaced->name[0] = 0;
	snprintf(file->name, sizeof(file->name), "%s", name);
}

void files_rename(struct memory_disk *disk, struct memory_file *file, const char *name)
{
	struct rename *change = wh_heap_alloc(&disk->medium->heap, sizeof(*change));

	*change = (struct rename){ .file = file };
	snprintf(change->name, sizeof(change->name), "%s", name);
	wh_list_append(&disk->medium->renames, &change->link);
	set_name(disk, file, name);
}

void files_exchange(struct memory_disk *disk, struct memory_file *file, struct memory_file *other)
{
	char name[WH_DISK_NAME_BYTES], other_name[WH_DISK_NAME_BYTES];

	memcpy(name, file->name, sizeof(name));
	memcpy(other_name, other->name, sizeof(name));
	files_rename(disk, file, other_name);
	files_rename(disk, other, name);
	WH_CONTAINER_OF(disk->medium->renames.prev, struct rename, link)->is_paired = true;
}

void memory_file_extend(struct memory_disk *disk, struct memory_file *file, size_t bytes)
{
	if (bytes <= file->bytes)
		return;
	file->data = wh_heap_resize(&disk->medium->heap, file->data, file->bytes, bytes);
	memset(file->data + file->bytes, 0, bytes - file->bytes);
	file->bytes = bytes;
}

struct memory_file *memory_disk_create(struct memory_disk *disk, const char *name, size_t bytes)
{
	struct wh_list *files = &disk->medium->files;
	struct memory_file *file = wh_heap_zalloc(&disk->medium->heap, sizeof(*file));

	wh_list_init(&file->undo);
	/* A directory promises no order: it is listed in a random one, or else newest first. */
	wh_list_append(chance(disk, 50) ? files : files->next, &file->link);
	memory_file_extend(disk, file, bytes);
	files_rename(disk, file, name);
	REQUIRE(disk->options.files_max == 0 ||
			memory_disk_file_count(disk) <= disk->options.files_max,
		"the disk has too many files");
	return file;
}

void memory_file_write(struct memory_disk *disk, struct memory_file *file, size_t offset,
		       struct wh_bytes bytes)
{
	struct undo *undo = wh_heap_alloc(&disk->medium->heap, sizeof(*undo) + bytes.size);

	memory_file_extend(disk, file, offset + bytes.size);
	undo->offset = offset;
	undo->bytes = bytes.size;
	memcpy(undo->data, file->data + offset, bytes.size);
	wh_list_prepend(&file->undo, &undo->link);
	wh_copy(file->data + offset, bytes);
}

void files_sync(struct memory_disk *disk, struct memory_file *file)
{
	while (!wh_list_empty(&file->undo))
		wh_heap_free(&disk->medium->heap, wh_list_pop(&file->undo));
	file->synced_bytes = file->bytes;
}

void files_sync_directory(struct memory_disk *disk)
{
	struct disk_medium *medium = disk->medium;

	while (!wh_list_empty(&medium->renames))
		wh_heap_free(&medium->heap, wh_list_pop(&medium->renames));
	WH_LIST_FOR_EACH(link, &medium->files) {
		struct memory_file *file = file_of(link);

		memcpy(file->synced_name, file->name, sizeof(file->name));
		if (file->name[0] != 0)
			continue;
		files_sync(disk, file);
		wh_list_remove(link);
		wh_heap_free(&medium->heap, file->data);
		wh_heap_free(&medium->heap, file);
	}
}

void memory_disk_sync(struct memory_disk *disk)
{
	WH_LIST_FOR_EACH(link, &disk->medium->files)
		files_sync(disk, file_of(link));
	files_sync_directory(disk);
}

size_t memory_file_read_synced(const struct memory_file *file, size_t offset, uint8_t *buffer,
			       size_t bytes)
{
	size_t end = WH_MIN(offset + bytes, file->synced_bytes);

	if (end <= offset)
		return 0;
	memcpy(buffer, file->data + offset, end - offset);
	WH_LIST_FOR_EACH(link, &file->undo) {
		const struct undo *undo = WH_CONTAINER_OF(link, struct undo, link);
		size_t from = WH_MAX(undo->offset, offset);
		size_t to = WH_MIN(undo->offset + undo->bytes, end);

		if (from < to)
			memcpy(buffer + from - offset, undo->data + from - undo->offset, to - from);
	}
	return end - offset;
}

static void garble(const struct memory_disk *disk, uint8_t *sector)
{
	if (chance(disk, 50)) {
		sector[draw(disk, SECTOR_BYTES)] ^= wh_bit(draw(disk, 8));
		return;
	}
	for (size_t at = draw(disk, 2) * draw(disk, SECTOR_BYTES); at < SECTOR_BYTES; at++)
		sector[at] = (uint8_t)draw(disk, 256);
}

static void lose_writes(struct memory_disk *disk, struct memory_file *file)
{
	unsigned lost = PICK(disk, 0, 2, 20, 50, 95, 100), garbled = PICK(disk, 0, 0, 30, 100);

	WH_LIST_FOR_EACH(link, &file->undo) {
		const struct undo *undo = WH_CONTAINER_OF(link, struct undo, link);

		for (size_t at = 0; at < undo->bytes; at += SECTOR_BYTES) {
			if (!chance(disk, lost))
				continue;
			notify(disk, DISK_SECTOR_LOST, NULL);
			if (chance(disk, garbled))
				garble(disk, file->data + undo->offset + at);
			else
				memcpy(file->data + undo->offset + at, undo->data + at,
				       SECTOR_BYTES);
		}
	}

	size_t added_sectors = (file->bytes - file->synced_bytes) / SECTOR_BYTES;

	if (chance(disk, 50))
		file->bytes = file->synced_bytes +
			      draw(disk, 2) * draw(disk, added_sectors + 1) * SECTOR_BYTES;
	files_sync(disk, file);
}

void memory_disk_cut_power(struct memory_disk *disk)
{
	unsigned lost = PICK(disk, 0, 30, 70, 100);
	bool survives = false;

	WH_LIST_FOR_EACH(link, &disk->medium->files) {
		struct memory_file *file = file_of(link);

		lose_writes(disk, file);
		memcpy(file->name, file->synced_name, sizeof(file->name));
	}
	WH_LIST_FOR_EACH(link, &disk->medium->renames) {
		const struct rename *change = WH_CONTAINER_OF(link, struct rename, link);

		survives = change->is_paired ? survives : !chance(disk, lost);
		if (survives) {
			set_name(disk, change->file, change->name);
			continue;
		}
		notify(disk, DISK_RENAME_LOST, NULL);
		TRACE(disk, "disk: the change of a name to '%s' is lost", change->name);
	}
	files_sync_directory(disk);
}
