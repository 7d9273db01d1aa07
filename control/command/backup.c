/* The command "backup": one step of a snapshot, whose files wirehare-ctl copies. */
#include "control/command/job.h"
#include "control/store/snapshot.h"
#include "dataplane/io/disk.h"

static void write_number(struct wh_writer *writer, const char *name, uint64_t number)
{
	wh_write_integer(wh_entry(writer, name), (int64_t)number);
}

void wh_write_snapshot(struct wh_writer *writer, const struct wh_row_ctx *row)
{
	const struct wh_snapshot *snapshot = row->snapshot;
	const struct wh_disk *disk = snapshot->settings->disk;
	uint8_t *fields = wh_write_table_begin(writer);

	write_number(writer, "id", snapshot->id);
	write_number(writer, "files", snapshot->file_count);
	write_number(writer, "bytes", snapshot->bytes);
	write_number(writer, "segment_bytes", snapshot->settings->segment_bytes);
	write_number(writer, "disk_free_limit", snapshot->settings->free_bytes_min);
	wh_write_string(wh_entry(writer, "directory"), wh_text(disk->path));
	write_number(writer, "device", disk->device);
	write_number(writer, "inode", disk->inode);
	if (snapshot->copied < snapshot->file_count) {
		write_number(writer, "next", snapshot->files[snapshot->copied].number);
		write_number(writer, "next_bytes", snapshot->files[snapshot->copied].bytes);
		write_number(writer, "last", snapshot->files[snapshot->file_count - 1].number);
	}
	wh_write_sized_end(writer, fields);
}

const struct wh_stage *wh_backup_begin(struct wh_job *job)
{
	uint64_t id = (uint64_t)wh_integer_field(job->parameters, "id");
	size_t copied = (size_t)wh_integer_field(job->parameters, "copied");

	if (job->store == NULL)
		return wh_job_fail(job, WH_REFUSED,
				   "the broker runs with --in-memory, and has stored nothing. "
				   "export_definitions saves its users and topology");
	if (wh_flag(job->parameters, "cancel")) {
		wh_snapshot_cancel(job->store, id);
		return NULL;
	}
	if (id == 0 && (id = wh_snapshot_create(job->store)) == 0)
		return wh_job_fail(job, WH_REFUSED,
				   "the broker is stopping, or %d backups are under way. One that "
				   "was interrupted counts for %d more seconds",
				   WH_SNAPSHOTS_MAX, WH_SNAPSHOT_IDLE_S);

	const struct wh_snapshot *snapshot = wh_snapshot_advance(job->store, id, copied);

	if (snapshot == NULL)
		return wh_job_fail(
			job, WH_REFUSED,
			"the broker has abandoned the backup: its disk is low, it has "
			"restarted, or the copy stalled for %d seconds. Its log says which",
			WH_SNAPSHOT_IDLE_S);
	wh_job_send_row(job, (struct wh_row_ctx){ .snapshot = snapshot });
	return NULL;
}
