/* Reads a node's disk as a power cut may leave it, without changing it. */
#include <stdio.h>

#include "tests/sim/cluster/cluster.h"

#define HEAP_BYTES (32 * WH_MIB)

/* A view of a disk, for recovery to read. */
static struct image {
	struct wh_disk disk;
	const struct node *node;
	struct wh_wal_position limit;
	bool keeps_renames, keeps_removals; /* that are not synced */
} image;

static struct wh_heap heap;
static void *memory;

void images_reset(void)
{
	if (memory == NULL) {
		memory = reserve(HEAP_BYTES);
		wh_heap_init(&heap, memory, HEAP_BYTES);
	}
}

static struct memory_file *file_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct memory_file, link);
}

/* Returns the file's name in the image, or NULL. A segment that is not synced is never there. */
static const char *name_of(const struct memory_file *file, uint64_t *segment)
{
	bool is_checkpoint = file->name[0] == 'c' || file->synced_name[0] == 'c';
	const char *name = is_checkpoint && image.keeps_renames ? file->name : file->synced_name;

	if (name[0] == '\0' || !wh_store_file_number(name, segment) ||
	    *segment > image.limit.segment)
		return NULL;
	return *segment != 0 && image.keeps_removals && strcmp(file->name, name) != 0 ? NULL : name;
}

static int list_image(struct wh_disk *disk, wh_disk_name_fn *found, void *context)
{
	uint64_t segment;

	(void)disk;
	WH_LIST_FOR_EACH(link, &image.node->disk.medium->files) {
		const char *name = name_of(file_of(link), &segment);

		if (name != NULL)
			found(context, name);
	}
	return 0;
}

static void read_image(struct wh_disk *disk, struct wh_disk_request *request)
{
	uint64_t segment;

	(void)disk;
	request->result = -ENOENT;
	WH_LIST_FOR_EACH(link, &image.node->disk.medium->files) {
		const struct memory_file *file = file_of(link);

		if ((strcmp(file->name, request->name) != 0 &&
		     strcmp(file->synced_name, request->name) != 0) ||
		    name_of(file, &segment) == NULL ||
		    strcmp(name_of(file, &segment), request->name) != 0)
			continue;

		uint64_t end = request->offset + request->pieces->bytes;

		if (segment == image.limit.segment && segment != 0)
			end = WH_MIN(end, image.limit.offset);
		request->result = (int64_t)memory_file_read_synced(
			file, request->offset, request->pieces->data,
			end - WH_MIN(request->offset, end));
		return;
	}
}

static bool holds(const struct wh_index *index, const struct wh_index_subqueue *subqueue,
		  const struct wh_extent *extent)
{
	struct wh_disk_piece piece = { wh_heap_alloc(&heap, extent->bytes), extent->bytes };
	struct wh_disk_request request = { .offset = extent->offset, .pieces = &piece };

	wh_store_file_name(request.name, extent->segment->number);
	read_image(&image.disk, &request);

	bool is_intact =
		request.result == extent->bytes &&
		wh_record_holds((const void *)piece.data, wh_index_salt(index, extent->segment),
				extent->bytes, subqueue->id, extent->first);

	wh_heap_free(&heap, piece.data);
	return is_intact;
}

/* Recovery does not read the messages that come before the checkpoint. */
static void read_messages(const struct wh_index *index, struct image_report *report)
{
	WH_LIST_FOR_EACH(link, &index->subqueues) {
		const struct wh_index_subqueue *subqueue =
			WH_CONTAINER_OF(link, struct wh_index_subqueue, link);

		for (const struct wh_extent *extent = wh_extent_seek(subqueue, 0); extent != NULL;
		     extent = wh_extent_next(subqueue, extent)) {
			if (holds(index, subqueue, extent))
				continue;
			report->outcome = WH_DAMAGED;
			report->damage_at =
				(struct wh_wal_position){ extent->segment->number, extent->offset };
			snprintf(report->damage, sizeof(report->damage), "messages are missing");
		}
	}
}

struct image_report image_recover(struct node *node, struct wh_wal_position limit)
{
	static const struct wh_disk_ops ops = { .list = list_image, .run = read_image };
	struct wh_index index;
	struct wh_recovery recovery = { &image.disk, &index };
	struct image_report report;

	image = (struct image){ { &ops }, node, limit, chance(50) };
	image.keeps_removals = chance(80);
	wh_index_init(&index, &heap);
	report = (struct image_report){ wh_recover(&recovery) };
	report.checkpoint = recovery.checkpoint;
	report.end = index.end;
	report.damage_at = recovery.first_damage_at;
	memcpy(report.damage, recovery.first_damage, sizeof(report.damage));
	if (report.outcome == WH_RECOVERED)
		read_messages(&index, &report);
	wh_recovery_free(&recovery);
	wh_index_free(&index);
	return report;
}

const struct wh_member *image_member(const struct node *node)
{
	const struct memory_file *file = memory_disk_find(&node->disk, WH_MEMBER_NAME);

	return file != NULL ? (const void *)file->data : NULL;
}

struct memory_file *image_segment(const struct node *node, uint64_t segment)
{
	char name[WH_DISK_NAME_BYTES];

	wh_store_file_name(name, segment);
	return memory_disk_find(&node->disk, name);
}

size_t image_page_bytes(const uint8_t *page)
{
	size_t bytes = WH_DISK_ALIGNMENT;

	while (bytes > 0 && wh_word_at(page + bytes - sizeof(uint64_t)) == 0)
		bytes -= sizeof(uint64_t);
	return bytes;
}

bool image_has_page(const struct node *node, struct wh_wal_position end, const uint8_t *page)
{
	const struct memory_file *file = image_segment(node, end.segment);
	uint8_t synced[WH_DISK_ALIGNMENT];
	size_t bytes = image_page_bytes(page);

	return file != NULL && strcmp(file->name, file->synced_name) == 0 &&
	       memory_file_read_synced(file, end.offset - sizeof(synced), synced, bytes) == bytes &&
	       memcmp(synced, page, bytes) == 0;
}
