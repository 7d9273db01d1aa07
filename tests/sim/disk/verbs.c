#include "tests/sim/disk/verbs.h"

#include <errno.h>
#include <string.h>

#include "tests/sim/disk/faults.h"
#include "tests/sim/disk/files.h"

static bool is_name(const char name[WH_DISK_NAME_BYTES])
{
	return name[0] != 0 && memchr(name, 0, WH_DISK_NAME_BYTES) != NULL;
}

void verb_check(const struct wh_disk_request *request)
{
	enum wh_disk_verb verb = request->verb;

	EXPECT((verb == WH_DISK_SYNC_DIRECTORY || is_name(request->name)) &&
		       ((verb != WH_DISK_RENAME && verb != WH_DISK_EXCHANGE) ||
			is_name(request->new_name)),
	       "a request has a bad name");
	if (verb != WH_DISK_READ && verb != WH_DISK_WRITE)
		return;
	EXPECT(request->piece_count >= 1 &&
		       request->piece_count <= (verb == WH_DISK_READ ? 1 : WH_DISK_PIECES_MAX),
	       "a request has %u pieces", request->piece_count);
	for (unsigned at = 0; at < request->piece_count; at++) {
		const struct wh_disk_piece *piece = &request->pieces[at];

		EXPECT(((uintptr_t)piece->data | piece->bytes | request->offset) %
				       WH_DISK_ALIGNMENT ==
			       0,
		       "a request for %s is not aligned", request->name);
	}
}

static size_t needed_bytes(const struct wh_disk_request *request, const struct file *file)
{
	size_t end = request->offset;

	if (request->verb == WH_DISK_CREATE)
		return request->bytes;
	if (request->verb != WH_DISK_WRITE)
		return 0;
	for (unsigned at = 0; at < request->piece_count; at++)
		end += request->pieces[at].bytes;
	return end - WH_MIN(end, file->bytes);
}

static void write_pieces(const struct wh_disk_request *request, struct file *file, unsigned percent)
{
	size_t offset = request->offset;

	for (unsigned at = 0; at < request->piece_count; at++) {
		const struct wh_disk_piece *piece = &request->pieces[at];
		size_t step = percent == 100 ? piece->bytes : SECTOR_BYTES;

		for (size_t done = 0; done < piece->bytes; done += step) {
			if (chance(percent))
				file_write(file, offset + done, piece->data + done, step);
		}
		offset += piece->bytes;
	}
}

static size_t read_piece(const struct wh_disk_request *request, const struct file *file)
{
	size_t left = file->bytes - WH_MIN(request->offset, file->bytes);
	size_t bytes = WH_MIN(request->pieces->bytes, left);

	if (bytes > 0)
		memcpy(request->pieces->data, file->data + request->offset, bytes);
	return bytes;
}

static size_t apply(const struct wh_disk_request *request, struct file *file)
{
	switch (request->verb) {
	case WH_DISK_CREATE:
		files_create(request->name, request->bytes);
		break;
	case WH_DISK_READ:
		return read_piece(request, file);
	case WH_DISK_WRITE:
		write_pieces(request, file, 100);
		break;
	case WH_DISK_SYNC:
		file_sync(file);
		break;
	case WH_DISK_RENAME:
		file_rename(file, request->new_name);
		break;
	case WH_DISK_EXCHANGE:
		files_exchange(file, files_find(request->new_name));
		break;
	case WH_DISK_REMOVE:
		file_rename(file, "");
		break;
	case WH_DISK_SYNC_DIRECTORY:
		files_sync_directory();
		break;
	}
	return 0;
}

/* Returns false if the request needs a file that is not there. */
static bool find_file(const struct wh_disk_request *request, struct file **file)
{
	if (request->verb == WH_DISK_CREATE || request->verb == WH_DISK_SYNC_DIRECTORY)
		return true;
	*file = files_find(request->name);
	return *file != NULL &&
	       (request->verb != WH_DISK_EXCHANGE || files_find(request->new_name) != NULL);
}

void verb_botch(const struct wh_disk_request *request)
{
	struct file *file = NULL;

	if (!find_file(request, &file) || chance(40))
		return;
	if (request->verb == WH_DISK_WRITE)
		write_pieces(request, file, PICK(30, 90, 100));
	else if (request->verb == WH_DISK_CREATE)
		files_create(request->name, chance(50) ? request->bytes : 0);
	else if (request->verb != WH_DISK_READ)
		apply(request, file);
}

int64_t verb_perform(const struct wh_disk_request *request)
{
	struct file *file = NULL;

	if (!find_file(request, &file))
		return -ENOENT;

	int error = faults_draw(needed_bytes(request, file));

	if (error == 0)
		return (int64_t)apply(request, file);
	verb_botch(request);
	return error;
}

int64_t verb_sync(const struct wh_disk_request *request)
{
	struct file *file = files_find(request->name);
	int error = faults_draw(0);

	if (file != NULL && !run.without_sync && (error == 0 || chance(30)))
		file_sync(file);
	return error;
}
