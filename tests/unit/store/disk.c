#include "tests/unit/store/disk.h"

#include <errno.h>
#include <stdlib.h>

#include "control/store/recovery.h"
#include "tests/unit/lib/fixture.h"

static struct memory_file *find(struct memory_disk *disk, const char *name)
{
	for (size_t at = 0; at < FILES_MAX; at++) {
		if (strcmp(disk->files[at].name, name) == 0)
			return &disk->files[at];
	}
	return NULL;
}

struct memory_file *disk_file(struct memory_disk *disk, uint64_t number)
{
	char name[WH_DISK_NAME_BYTES];

	wh_file_name(name, number);
	return find(disk, name);
}

/* Backwards, as a directory promises no order. */
static int list(struct wh_disk *base, wh_disk_name_fn *found, void *context)
{
	struct memory_disk *disk = WH_CONTAINER_OF(base, struct memory_disk, disk);

	for (size_t at = FILES_MAX; at-- > 0;) {
		if (disk->files[at].name[0] != '\0')
			found(context, disk->files[at].name);
	}
	return 0;
}

static void erase(struct memory_file *file)
{
	if (file == NULL)
		return;
	free(file->data);
	*file = (struct memory_file){ 0 };
}

static void lengthen(struct memory_file *file, size_t bytes)
{
	if (bytes <= file->bytes)
		return;
	file->data = reallocarray(file->data, bytes, 1);
	CHECK(file->data != NULL);
	memset(file->data + file->bytes, 0, bytes - file->bytes);
	file->bytes = bytes;
}

static int64_t transfer(struct memory_file *file, const struct wh_disk_request *request)
{
	struct wh_disk_piece piece = request->pieces[0];

	CHECK(request->piece_count == 1);
	CHECK(((uintptr_t)piece.data | piece.bytes | request->offset) % WH_DISK_ALIGNMENT == 0);
	if (request->verb == WH_DISK_WRITE) {
		lengthen(file, request->offset + piece.bytes);
		memcpy(file->data + request->offset, piece.data, piece.bytes);
		file->is_unsynced = !request->then_sync;
		return 0;
	}
	if (file->is_unreadable)
		return -EIO;
	if (request->offset >= file->bytes)
		return 0;
	piece.bytes = WH_MIN(piece.bytes, file->bytes - request->offset);
	memcpy(piece.data, file->data + request->offset, piece.bytes);
	return (int64_t)piece.bytes;
}

static int64_t carry_out(struct memory_disk *disk, const struct wh_disk_request *request)
{
	struct memory_file *file = find(disk, request->name);

	if (request->verb == WH_DISK_SYNC_DIRECTORY) {
		disk->names_are_unsynced = false;
	} else if (request->verb == WH_DISK_CREATE) {
		erase(file);
		file = find(disk, "");
		CHECK(file != NULL);
		memcpy(file->name, request->name, sizeof(file->name));
		lengthen(file, request->bytes);
		disk->names_are_unsynced = true;
	} else if (file == NULL) {
		return -ENOENT;
	} else if (request->verb == WH_DISK_SYNC) {
		file->is_unsynced = false;
	} else if (request->verb == WH_DISK_RENAME) {
		/* What a rename makes valid must be there after a power cut. */
		for (size_t at = 0; at < FILES_MAX; at++)
			CHECK(!disk->files[at].is_unsynced && !disk->names_are_unsynced);
		erase(find(disk, request->new_name));
		memcpy(file->name, request->new_name, sizeof(file->name));
		disk->names_are_unsynced = true;
	} else if (request->verb == WH_DISK_REMOVE) {
		erase(file);
	} else {
		return transfer(file, request);
	}
	return 0;
}

static void run(struct wh_disk *base, struct wh_disk_request *request)
{
	struct memory_disk *disk = WH_CONTAINER_OF(base, struct memory_disk, disk);

	request->result = disk->requests_left > 0 ? carry_out(disk, request) : -ENOSPC;
	disk->requests_left -= disk->requests_left > 0;
}

void disk_reset(struct memory_disk *disk)
{
	static const struct wh_disk_ops ops = { .list = list, .run = run };

	for (size_t at = 0; at < FILES_MAX; at++)
		erase(&disk->files[at]);
	*disk = (struct memory_disk){ { &ops, "memory" }, .requests_left = SIZE_MAX };
}
