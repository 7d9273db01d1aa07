/* The nodes' disks: watches their requests, crashes a node in the middle of one, and wipes, rolls
 * back or damages a disk while its node is down. */
#include <stdio.h>

#include "control/store/private.h"
#include "tests/sim/cluster/cluster.h"

#define IDLE_SEGMENTS_MAX 4 /* besides the preallocated ones */
#define AUDITED_REMOVALS 15 /* a percentage */

static struct memory_disk images[NODES];
static uint64_t image_clusters[NODES]; /* of each image's file `member`, or 0 */
static const struct node *observed;    /* whose disk the next line of the trace is about */
static struct wh_disk_ops ops;
static void (*run_request)(struct wh_disk *disk, struct wh_disk_request *request);

static struct node *node_of(struct memory_disk *disk)
{
	return WH_CONTAINER_OF(disk, struct node, disk);
}

static struct memory_file *file_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct memory_file, link);
}

static void note_paths(const struct node *node, const struct wh_disk_request *request)
{
	const struct wh_store *store = node->control.store;

	if (store == NULL && request->op == WH_DISK_REMOVE)
		reach(PATH_REMOVAL);
	if (store == NULL && request->op == WH_DISK_RENAME && request->done != NULL)
		reach(request->name[0] == 'l' ? PATH_STANDBY_RECYCLING : PATH_CHECKPOINT);
	if (store == NULL && request->op == WH_DISK_WRITE &&
	    wh_is_zero_fill(&request->pieces[request->piece_count - 1]))
		reach(PATH_STANDBY_ZERO_FILL);
	if (store == NULL || node->process.is_alone)
		return;
	if (request == &store->pool.prepare && request->op == WH_DISK_RENAME)
		reach(PATH_RECYCLING);
	if (request == &store->writer.write && store->writer.rewrites_writing > 0)
		reach(PATH_COMPACTION);
	if (request == &store->writer.write && wh_store_huge_block(&store->writer) != NULL)
		reach(PATH_BOUNCE);
}

static void observe(struct memory_disk *disk, enum disk_event event, struct disk_job *job)
{
	struct node *node = node_of(disk);
	const struct wh_store *store = node->control.store;

	observed = node;
	if (event == DISK_JOB_ADDED) {
		note_paths(node, job->request);
		if (job->is_blocking && run.now_us < node->hung_until_us)
			node->roles[node->process.cores].held_until_us = node->hung_until_us;
		if (job->request->op == WH_DISK_WRITE)
			audit_write(node, job->request);
	} else if (event == DISK_JOB_DONE) {
		bool is_taking_over = store != NULL && !store->writer.is_opened;

		if (job->request->op == WH_DISK_REMOVE &&
		    (is_taking_over || chance(AUDITED_REMOVALS)))
			audit_disk(node);
	} else if (event == DISK_JOB_STEP && node->crash != CRASH_NONE &&
		   (!node->crashes_unsynced || job->step == JOB_SYNC) &&
		   node->steps_to_crash-- == 0) {
		if (job->is_blocking)
			reach(PATH_CRASH_BLOCKED);
		/* A blocking request is on the stack that the crash leaves. */
		memory_disk_abandon(disk);
		node_crash_now();
	}
}

/* Recovery reads a MiB at a time, and the disk would fill all of that with poison. */
static void run_within_file(struct wh_disk *base, struct wh_disk_request *request)
{
	struct node *node = node_of(WH_CONTAINER_OF(base, struct memory_disk, disk));
	const struct memory_file *file = memory_disk_find(&node->disk, request->name);
	const struct wh_disk_piece *asked = request->pieces;
	struct wh_disk_piece piece;

	if (request->op == WH_DISK_READ) {
		piece = (struct wh_disk_piece){
			asked->data,
			WH_MIN(asked->bytes, wh_block_footprint(file != NULL ? file->bytes + 1 : 1))
		};
		request->pieces = &piece;
	}
	run_request(base, request);
	request->pieces = asked;
	if (node->fails_read && request->op == WH_DISK_READ && request->name[0] == 'l') {
		node->fails_read = false;
		node->disk.faults.errors++;
		request->result = -EIO;
	}
}

WH_PRINTF(1, 2) static void trace(const char *format, ...)
{
	char line[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	print_line("    %s's %s", observed->name, line);
}

static void empty(struct node *node, unsigned latency_bits)
{
	observed = node;
	memory_disk_reset(&node->disk,
			  (struct disk_options){ observe, run.verbose ? trace : NULL,
						 .random = &run.random, .now_us = &run.now_us,
						 .latency_bits = latency_bits });
	ops = *node->disk.disk.ops;
	run_request = ops.run;
	ops.run = run_within_file;
	node->disk.disk.ops = &ops;
}

void disks_reset(void)
{
	FOR_EACH_NODE(node) {
		empty(node, PICK(4, 9, 13));
		image_clusters[node->index] = 0;
	}
}

/* The copy is synced, so it is what a power cut would leave if it lost nothing. */
static void copy_files(struct memory_disk *to, const struct memory_disk *from)
{
	WH_LIST_FOR_EACH(link, &from->medium->files) {
		const struct memory_file *file = file_of(link);

		if (file->name[0] != '\0')
			wh_copy(memory_disk_create(to, file->name, file->bytes)->data,
				wh_bytes_of(file->data, file->bytes));
	}
	memory_disk_sync(to);
}

void disk_take_image(struct node *node)
{
	memory_disk_reset(&images[node->index], (struct disk_options){ 0 });
	copy_files(&images[node->index], &node->disk);
	image_clusters[node->index] = image_member(node) != NULL ? image_member(node)->cluster : 0;
}

/* Damage before the checkpoint, or before a later write, would not pass for a torn write. */
static bool damage_last_write(struct node *node)
{
	memory_disk_sync(&node->disk);

	struct image_report found = image_recover(node, (struct wh_wal_position){ UINT64_MAX });

	if (found.outcome != WH_RECOVERED || !wh_position_precedes(found.checkpoint, found.end))
		return false;
	image_segment(node, found.end.segment)->data[found.end.offset - WH_DISK_ALIGNMENT] ^= 1;
	return true;
}

bool disk_harm(struct node *node, enum harm harm)
{
	if (harm == HARM_LAST_WRITE)
		return damage_last_write(node);
	/* A node rightly refuses a directory from before its cluster was founded or restored. */
	if (harm == HARM_ROLLBACK && (image_clusters[node->index] == 0 ||
				      image_clusters[node->index] != etcd_record.cluster))
		return false;
	empty(node, node->disk.options.latency_bits);
	if (harm == HARM_ROLLBACK)
		copy_files(&node->disk, &images[node->index]);
	return true;
}

bool disks_are_tidy(const struct node *primary)
{
	const struct wh_store *store = primary->control.store;

	FOR_EACH_NODE(node) {
		size_t segments = 0;
		uint64_t number;

		WH_LIST_FOR_EACH(link, &node->disk.medium->files) {
			if (!wh_store_file_number(file_of(link)->name, &number) || number == 0)
				continue;
			if (node != primary && wh_store_segment_bytes(store, number) == 0)
				return false;
			segments++;
		}
		if (segments > IDLE_SEGMENTS_MAX + wh_pool_target(store))
			return false;
	}
	return true;
}
