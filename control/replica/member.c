#include "control/replica/member.h"

#include "control/store/recovery.h"
#include "dataplane/wal/crc32c.h"

#define MAGIC "whmember"
#define VERSION 1
#define SPARE_NAME WH_MEMBER_NAME ".new"
#define FILE_BYTES WH_DISK_ALIGNMENT

_Static_assert(sizeof(struct wh_member) == 120 + WH_ETCD_TEXT_BYTES &&
		       sizeof(struct wh_member) <= FILE_BYTES,
	       "the format is fixed");

static uint32_t crc_of(const struct wh_member *member)
{
	return wh_crc32c(wh_bytes_from(wh_bytes_of(member, sizeof(*member)),
				       offsetof(struct wh_member, version)));
}

static int check(const struct wh_member *member)
{
	if (memcmp(member->magic, MAGIC, sizeof(member->magic)) != 0 ||
	    member->crc != crc_of(member))
		return -EBADMSG;
	if (member->version != VERSION)
		return -EPROTO;
	return member->cluster != 0 && member->id != 0 && wh_is_node_name(member->name) &&
			       member->record[sizeof(member->record) - 1] == '\0'
		       ? 0
		       : -EBADMSG;
}

int wh_member_read(struct wh_disk *disk, struct wh_heap *heap, struct wh_member *member)
{
	void *memory = wh_heap_zalloc(heap, WH_DISK_ALIGNMENT + FILE_BYTES);
	struct wh_disk_piece piece = { wh_disk_align(memory), FILE_BYTES };
	struct wh_disk_request request = { WH_DISK_READ, WH_MEMBER_NAME, .pieces = &piece,
					   .piece_count = 1 };

	disk->ops->run(disk, &request);
	*member = (struct wh_member){ 0 };
	if (request.result >= (int64_t)sizeof(*member))
		memcpy(member, piece.data, sizeof(*member));
	wh_heap_free(heap, memory);
	if (request.result == -ENOENT)
		return 0;
	return request.result < 0 ? (int)request.result : check(member);
}

static int run(struct wh_disk *disk, struct wh_disk_request *request, enum wh_disk_op op)
{
	request->op = op;
	disk->ops->run(disk, request);
	return (int)request->result;
}

/* The file swaps places with a spare one, so that a node with a full disk can still join, and be
 * told which segments to remove. Before the spare is overwritten, the last swap must be synced. */
static int replace(struct wh_disk *disk, struct wh_disk_request *request)
{
	int error = run(disk, request, WH_DISK_SYNC_DIRECTORY) ?: run(disk, request, WH_DISK_WRITE);

	if (error == -ENOENT)
		error = run(disk, request, WH_DISK_CREATE) ?: run(disk, request, WH_DISK_WRITE);
	if (error != 0)
		return error;
	error = run(disk, request, WH_DISK_EXCHANGE);
	if (error == -ENOENT || error == -EINVAL || error == -ENOSYS) {
		error = run(disk, request, WH_DISK_RENAME);
		if (error == 0)
			run(disk, request, WH_DISK_CREATE); /* or else the next write does it */
	}
	return error ?: run(disk, request, WH_DISK_SYNC_DIRECTORY);
}

int wh_member_write(struct wh_disk *disk, struct wh_heap *heap, const struct wh_member *member)
{
	void *memory = wh_heap_zalloc(heap, WH_DISK_ALIGNMENT + FILE_BYTES);
	struct wh_member *sealed = wh_disk_align(memory);
	struct wh_disk_piece piece = { (uint8_t *)sealed, FILE_BYTES };
	struct wh_disk_request request = { .name = SPARE_NAME,
					   .new_name = WH_MEMBER_NAME,
					   .bytes = FILE_BYTES,
					   .pieces = &piece,
					   .piece_count = 1,
					   .then_sync = true };

	*sealed = *member;
	memcpy(sealed->magic, MAGIC, sizeof(sealed->magic));
	sealed->version = VERSION;
	sealed->crc = crc_of(sealed);

	int error = replace(disk, &request);

	wh_heap_free(heap, memory);
	return error;
}
