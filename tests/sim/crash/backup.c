#include "tests/sim/crash/backup.h"

#include <stdlib.h>

#include "control/store/recovery.h"
#include "control/store/snapshot.h"
#include "tests/sim/broker.h"
#include "tests/sim/coverage.h"
#include "tests/sim/disk.h"
#include "tests/sim/run.h"

/* A file as it was when the snapshot was taken. */
static struct image {
	char name[WH_DISK_NAME_BYTES];
	struct wh_bytes content;
} * images;
static size_t image_count, copied;
static uint64_t id, steps_per_file;

static void forget_images(void)
{
	while (image_count > 0)
		free((void *)images[--image_count].content.data);
	free(images);
	images = NULL;
}

static void take_images(const struct wh_snapshot *snapshot)
{
	images = calloc(snapshot->file_count, sizeof(*images));
	for (; image_count < snapshot->file_count; image_count++) {
		struct image *image = &images[image_count];

		wh_store_file_name(image->name, snapshot->files[image_count].number);

		const struct memory_file *file = memory_disk_find(&disk, image->name);

		EXPECT(file != NULL && wh_block_footprint(file->bytes) >=
					       snapshot->files[image_count].bytes,
		       "%s is in a snapshot, but is missing or too short", image->name);

		size_t bytes = WH_MIN(snapshot->files[image_count].bytes ?: SIZE_MAX, file->bytes);

		image->content = wh_bytes_of(memcpy(malloc(bytes), file->data, bytes), bytes);
	}
}

static bool is_unchanged(const struct image *image)
{
	const struct memory_file *file = memory_disk_find(&disk, image->name);

	return file != NULL &&
	       wh_bytes_start_with(wh_bytes_of(file->data, file->bytes), image->content);
}

bool backup_step(void)
{
	if (id == 0 && draw(100) == 0) {
		forget_images();
		copied = 0;
		steps_per_file = PICK(1, 10, 100);
		id = wh_snapshot_create(broker_store());
	}
	if (id == 0)
		return false;

	bool copies = image_count > 0 && draw(steps_per_file) == 0;
	bool is_valid = !copies || is_unchanged(&images[copied++]);
	const struct wh_snapshot *snapshot = wh_snapshot_advance(broker_store(), id, copied);

	if (snapshot == NULL) {
		cover(EVENT_BACKUP_DROPPED);
		id = 0;
		return false;
	}
	EXPECT(is_valid, "%s changed while a snapshot held it", images[copied - 1].name);
	id = snapshot->id;
	if (id == 0)
		cover(EVENT_BACKUP);
	if (image_count > 0 || snapshot->file_count == 0)
		return false;
	take_images(snapshot);
	return true;
}

void backup_restore(void)
{
	cover(EVENT_RESTORE);
	memory_disk_reset(&disk, (struct disk_options){ 0 });
	for (size_t at = 0; at < image_count; at++) {
		struct memory_file *file = memory_disk_create(&disk, images[at].name, 0);
		struct wh_disk_request sync = { WH_DISK_SYNC };

		memory_file_write(&disk, file, 0, images[at].content);
		memcpy(sync.name, file->name, sizeof(sync.name));
		disk.disk.ops->run(&disk.disk, &sync);
	}
	disk.disk.ops->run(&disk.disk, &(struct wh_disk_request){ WH_DISK_SYNC_DIRECTORY });
}
