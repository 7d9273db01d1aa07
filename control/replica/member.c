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

/* The file swaps places with a spare one, so that a node with a full disk can still join, and be
 * told which segments to remove. Before the spare is overwritten, the last swap must be synced. */
enum step {
	SYNC_LAST_SWAP,
	WRITE,
	CREATE_MISSING,
	WRITE_CREATED,
	EXCHANGE,
	RENAME,
	CREATE_NEXT,
	SYNC_SWAP,
	FINISHED
};

static enum step step_after(enum step step, int64_t result)
{
	if (step == WRITE && result == -ENOENT)
		return CREATE_MISSING;
	if (step == EXCHANGE && (result == -ENOENT || result == -EINVAL || result == -ENOSYS))
		return RENAME;
	/* If the next spare cannot be created now, the next write does it. */
	if (result != 0 && step != CREATE_NEXT)
		return FINISHED;
	if (step == WRITE)
		return EXCHANGE;
	return step == EXCHANGE ? SYNC_SWAP : step + 1;
}

/* Turns the completed request into the next. Returns false after the last. */
static bool advance(struct wh_member_writer *writer)
{
	static const enum wh_disk_op ops[] = {
		[WRITE] = WH_DISK_WRITE,
		[CREATE_MISSING] = WH_DISK_CREATE,
		[WRITE_CREATED] = WH_DISK_WRITE,
		[EXCHANGE] = WH_DISK_EXCHANGE,
		[RENAME] = WH_DISK_RENAME,
		[CREATE_NEXT] = WH_DISK_CREATE,
		[SYNC_SWAP] = WH_DISK_SYNC_DIRECTORY,
	};

	writer->step = step_after(writer->step, writer->request.result);
	if (writer->step != FINISHED) {
		writer->request.op = ops[writer->step];
		return true;
	}
	wh_heap_free(writer->heap, writer->memory);
	writer->memory = NULL;
	return false;
}

static void on_step(struct wh_disk_request *request)
{
	struct wh_member_writer *writer =
		WH_CONTAINER_OF(request, struct wh_member_writer, request);

	if (advance(writer))
		writer->disk->ops->submit(writer->disk, request);
	else
		writer->done(writer, (int)request->result);
}

static void prepare(struct wh_member_writer *writer, const struct wh_member *member)
{
	writer->memory = wh_heap_zalloc(writer->heap, WH_DISK_ALIGNMENT + FILE_BYTES);

	struct wh_member *sealed = wh_disk_align(writer->memory);

	*sealed = *member;
	memcpy(sealed->magic, MAGIC, sizeof(sealed->magic));
	sealed->version = VERSION;
	sealed->crc = crc_of(sealed);
	writer->step = SYNC_LAST_SWAP;
	writer->piece = (struct wh_disk_piece){ (uint8_t *)sealed, FILE_BYTES };
	writer->request = (struct wh_disk_request){ .op = WH_DISK_SYNC_DIRECTORY,
						    .name = SPARE_NAME,
						    .new_name = WH_MEMBER_NAME,
						    .bytes = FILE_BYTES,
						    .pieces = &writer->piece,
						    .piece_count = 1,
						    .then_sync = true };
}

int wh_member_write(struct wh_disk *disk, struct wh_heap *heap, const struct wh_member *member)
{
	struct wh_member_writer writer = { disk, heap };

	prepare(&writer, member);
	do
		disk->ops->run(disk, &writer.request);
	while (advance(&writer));
	return (int)writer.request.result;
}

void wh_member_start_write(struct wh_member_writer *writer, const struct wh_member *member)
{
	prepare(writer, member);
	writer->request.done = on_step;
	writer->disk->ops->submit(writer->disk, &writer->request);
}
