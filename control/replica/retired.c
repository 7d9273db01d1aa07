/* Keeps the files of retired segments on a standby, so that new segments can overwrite them.
 *
 * A file keeps its old name until it is reused, so the directory is as if the node had crashed just
 * before removing it. If the link ends, the next survey lists the file, and the next primary has it
 * removed. The primary says when to keep and to reuse: it knows whether there is room, and it
 * leaves a reused segment once the WAL is at rest. */
#include "control/replica/private.h"

/* All segments of an epoch are created with one length. And a file's number must only ever rise, or
 * its old blocks could pass for new ones. */
static bool may_become(uint64_t retired, uint64_t segment)
{
	return retired < segment && retired >> WH_EPOCH_SHIFT == segment >> WH_EPOCH_SHIFT;
}

bool wh_retired_keep(struct wh_replica *replica, const struct wh_repl_head *removal)
{
	struct wh_retired_files *self = &replica->standby.retired;
	struct wh_wal_position newest = replica->standby.newest;
	struct wh_wal_position end = { removal->at.segment,
				       wh_ends_get(&replica->survey.ends, removal->at.segment) };

	if (!removal->may_reuse || replica->member.is_joining) {
		self->until_us = 0;
		return false;
	}
	if (self->count == WH_RETIRED_KEPT_MAX || !may_become(end.segment, newest.segment) ||
	    end.offset < newest.offset / 2 || end.offset > newest.offset)
		return false;
	self->ends[self->count++] = end;
	self->until_us = replica->now_us + WH_RETIRED_KEPT_US;
	return true;
}

struct wh_wal_position wh_retired_take(struct wh_replica *replica, const struct wh_repl_head *wal)
{
	struct wh_retired_files *self = &replica->standby.retired;

	if (!wal->may_reuse || self->count == 0 ||
	    !may_become(self->ends[self->count - 1].segment, wal->at.segment))
		return (struct wh_wal_position){ 0 };
	return self->ends[--self->count];
}

static void on_removed(struct wh_disk_request *request)
{
	struct wh_replica *replica =
		WH_CONTAINER_OF(request, struct wh_replica, standby.retired.remove);

	replica->standby.retired.is_removing = false;
	replica->is_due = true;
	if (request->result < 0 && request->result != -ENOENT)
		wh_replica_fail_disk(replica, request->name, (int)request->result);
}

void wh_retired_advance(struct wh_replica *replica)
{
	struct wh_retired_files *self = &replica->standby.retired;

	if (self->count == 0 || self->is_removing || replica->now_us < self->until_us ||
	    replica->role == WH_IS_HALTED)
		return;
	self->is_removing = replica->is_due = true;
	self->remove = (struct wh_disk_request){ WH_DISK_REMOVE, .done = on_removed };
	wh_store_file_name(self->remove.name, self->ends[--self->count].segment);
	replica->disk->ops->submit(replica->disk, &self->remove);
}
