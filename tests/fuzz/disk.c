#include "tests/fuzz/disk.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

static struct disk *disk_of(struct wh_disk *base)
{
	return WH_CONTAINER_OF(base, struct disk, disk);
}

static struct disk_file *find(struct disk *disk, const char *name)
{
	for (size_t at = 0; at < disk->file_count; at++) {
		if (strcmp(disk->files[at].name, name) == 0)
			return &disk->files[at];
	}
	return NULL;
}

struct disk_file *disk_open(struct disk *disk, const char *name)
{
	struct disk_file *file = find(disk, name);

	if (file != NULL || disk->file_count == DISK_FILES_MAX)
		return file;
	file = &disk->files[disk->file_count++];
	*file = (struct disk_file){ 0 };
	snprintf(file->name, sizeof(file->name), "%s", name);
	return file;
}

static void erase(struct disk *disk, struct disk_file *file)
{
	if (file == NULL)
		return;
	free(file->data);
	*file = disk->files[--disk->file_count];
}

void disk_lengthen(struct disk_file *file, size_t bytes)
{
	if (bytes <= file->bytes)
		return;
	file->data = reallocarray(file->data, bytes, 1);
	REQUIRE(file->data != NULL, "out of memory");
	memset(file->data + file->bytes, 0, bytes - file->bytes);
	file->bytes = bytes;
}

void disk_write(struct disk_file *file, size_t offset, struct wh_bytes bytes)
{
	disk_lengthen(file, offset + bytes.size);
	wh_copy(file->data + offset, bytes);
}

static int64_t transfer(struct disk_file *file, const struct wh_disk_request *request)
{
	size_t offset = request->offset;

	for (unsigned at = 0; at < request->piece_count; at++) {
		struct wh_disk_piece piece = request->pieces[at];

		REQUIRE(((uintptr_t)piece.data | piece.bytes | offset) % WH_DISK_ALIGNMENT == 0,
			"a request to the disk is misaligned");
		if (request->verb == WH_DISK_WRITE) {
			disk_write(file, offset, wh_bytes_of(piece.data, piece.bytes));
			offset += piece.bytes;
		} else if (offset < file->bytes) {
			piece.bytes = WH_MIN(piece.bytes, file->bytes - offset);
			memcpy(piece.data, file->data + offset, piece.bytes);
			return (int64_t)piece.bytes;
		}
	}
	return 0;
}

static int64_t carry_out(struct disk *disk, const struct wh_disk_request *request)
{
	struct disk_file *file = find(disk, request->name);

	if (request->verb == WH_DISK_SYNC_DIRECTORY)
		return 0;
	if (request->verb == WH_DISK_EXCHANGE)
		return -EINVAL;
	disk->changes += request->verb != WH_DISK_READ && request->verb != WH_DISK_SYNC;
	if (request->verb == WH_DISK_CREATE) {
		erase(disk, file);
		file = disk_open(disk, request->name);
		REQUIRE(file != NULL, "the store makes files without end");
		disk_lengthen(file, request->bytes);
	} else if (file == NULL) {
		return -ENOENT;
	} else if (request->verb == WH_DISK_RENAME) {
		struct disk_file *replaced = find(disk, request->new_name);

		memcpy(file->name, request->new_name, sizeof(file->name));
		erase(disk, replaced);
	} else if (request->verb == WH_DISK_REMOVE) {
		erase(disk, file);
	} else if (request->verb != WH_DISK_SYNC) {
		return transfer(file, request);
	}
	return 0;
}

static void run(struct wh_disk *base, struct wh_disk_request *request)
{
	request->result = carry_out(disk_of(base), request);
	trace("disk: verb %d on %s at %zu: %d", request->verb, request->name,
	      (size_t)request->offset, (int)request->result);
}

static void submit(struct wh_disk *base, struct wh_disk_request *request)
{
	wh_list_append(&disk_of(base)->submitted, &request->link);
}

static bool poll(struct wh_disk *base)
{
	struct wh_list *submitted = &disk_of(base)->submitted;

	if (wh_list_empty(submitted))
		return false;

	struct wh_disk_request *request = WH_LIST_POP(submitted, struct wh_disk_request, link);

	run(base, request);
	request->done(request);
	return true;
}

static int measure(struct wh_disk *base, struct wh_disk_space *space)
{
	(void)base;
	*space = (struct wh_disk_space){ 16 * WH_GIB, 16 * WH_GIB };
	return 0;
}

static int list(struct wh_disk *base, wh_disk_name_fn *found, void *context)
{
	for (size_t at = 0; at < disk_of(base)->file_count; at++)
		found(context, disk_of(base)->files[at].name);
	return 0;
}

void disk_erase(struct disk *disk)
{
	static const struct wh_disk_ops ops = {
		.submit = submit, .poll = poll, .measure = measure, .list = list, .run = run
	};

	while (disk->file_count > 0)
		erase(disk, &disk->files[0]);
	disk->disk = (struct wh_disk){ &ops, "memory" };
	disk->changes = 0;
	wh_list_init(&disk->submitted);
}
