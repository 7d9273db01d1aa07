/* Finds and checks block heads, through a read-ahead window over one file. */
#include "control/store/scanner.h"

#include "control/store/recovery.h"

#define READ_AHEAD_BYTES WH_MIB

void wh_scanner_free(struct wh_scanner *scanner)
{
	wh_heap_free(scanner->heap, scanner->memory);
	scanner->memory = NULL;
	scanner->window_bytes = 0;
}

bool wh_scanner_read(struct wh_scanner *scanner, uint64_t offset, size_t bytes)
{
	wh_scanner_free(scanner);
	scanner->memory = wh_heap_alloc(scanner->heap, bytes + WH_DISK_ALIGNMENT);
	scanner->window = wh_disk_align(scanner->memory);
	scanner->window_offset = offset;

	struct wh_disk_piece piece = { scanner->window, bytes };
	struct wh_disk_request request = { WH_DISK_READ, .offset = offset, .pieces = &piece,
					   .piece_count = 1 };

	wh_store_file_name(request.name, scanner->segment);
	scanner->disk->ops->run(scanner->disk, &request);
	scanner->window_bytes = (uint64_t)WH_MAX(request.result, 0);
	if (request.result < 0)
		scanner->error = (int)request.result;
	return request.result >= 0;
}

static const void *bytes_at(struct wh_scanner *scanner, uint64_t offset, size_t bytes)
{
	size_t footprint = wh_block_footprint(bytes);
	bool was_read = true;

	if (offset < scanner->window_offset ||
	    offset + bytes > scanner->window_offset + scanner->window_bytes)
		was_read = wh_scanner_read(scanner, offset, WH_MAX(footprint, READ_AHEAD_BYTES));

	uint64_t window_end = scanner->window_offset + scanner->window_bytes;

	scanner->at_end = was_read && offset >= window_end;
	return offset + bytes <= window_end ? scanner->window + (offset - scanner->window_offset)
					    : NULL;
}

const struct wh_block_head *wh_scanner_head(struct wh_scanner *scanner, uint64_t offset)
{
	const struct wh_block_head *head = bytes_at(scanner, offset, sizeof(*head));

	if (head == NULL || !wh_block_head_is_sound(head) || head->at.segment != scanner->segment ||
	    head->at.offset != offset || (scanner->store != 0 && head->store != scanner->store))
		return NULL;
	if (scanner->segment != 0)
		return head;
	if (!scanner->has_position)
		scanner->position = head->synced;
	scanner->has_position = true;
	/* A checkpoint overwrites an older one, whose last blocks may remain. Ignore those. */
	return wh_position_precedes(head->synced, scanner->position) ? NULL : head;
}

const struct wh_block_head *wh_scanner_block(struct wh_scanner *scanner, uint64_t offset)
{
	const struct wh_block_head *head = wh_scanner_head(scanner, offset);
	uint64_t bytes = head != NULL ? head->bytes : 0;

	if (head == NULL || bytes_at(scanner, offset, bytes) == NULL)
		return NULL;
	/* The window may have been read again, so check the head again. */
	head = wh_scanner_head(scanner, offset);
	return head != NULL && head->bytes == bytes ? head : NULL;
}

const struct wh_block_head *wh_scanner_seek(struct wh_scanner *scanner, uint64_t *offset,
					    uint64_t end)
{
	for (; *offset < end; *offset += WH_DISK_ALIGNMENT) {
		const struct wh_block_head *head = wh_scanner_head(scanner, *offset);

		if (head != NULL || scanner->error != 0 || scanner->at_end)
			return head;
	}
	return NULL;
}
