/* Carries out the primary's frames on a standby's disk. Unless the copy is marked as joining, its
 * directory is at all times one that a crash of a lone broker could have left. */
#include "control/replica/private.h"

static struct wh_repl_frame *frame_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_repl_frame, link);
}

static struct wh_wal_position end_of(const struct wh_repl_head *head)
{
	return (struct wh_wal_position){ head->at.segment, head->at.offset + head->bytes };
}

static struct wh_checkpoint_part part_of(const struct wh_replica *replica,
					 const struct wh_repl_frame *frame)
{
	return wh_checkpoint_part_of(wh_bytes_of(frame->payload, frame->head.bytes),
				     replica->election.record.store, frame->head.at.offset);
}

/* The records of a block that spans frames are not checked. TLS has checked them in transit. */
static bool has_sound_blocks(struct wh_copy_lane *lane, const struct wh_repl_frame *frame)
{
	struct wh_wal_position at = frame->head.at, end = end_of(&frame->head);

	while (lane->next_block < end.offset) {
		const struct wh_block_head *block =
			(const void *)((uint8_t *)frame->payload + (lane->next_block - at.offset));

		if (!wh_block_head_is_sound(block) ||
		    block->store != lane->replica->election.record.store ||
		    block->at.segment != at.segment || block->at.offset != lane->next_block)
			return false;
		lane->next_block += wh_block_footprint(block->bytes);
		if (lane->next_block <= end.offset && !wh_block_is_intact(block))
			return false;
	}
	return !frame->head.then_sync || lane->next_block == end.offset;
}

/* A segment only ever grows, so nothing that the copy has is overwritten. A joining node is sent
 * old segments too, and takes them as they are: one bad sector must not leave it without a copy. */
static const char *check_wal(struct wh_copy_lane *lane, const struct wh_repl_frame *frame)
{
	struct wh_replica *replica = lane->replica;
	struct wh_wal_position at = frame->head.at;

	if (at.segment != lane->next.segment) {
		lane->next.segment = at.segment;
		lane->next.offset = lane->next_block =
			wh_ends_get(&replica->survey.ends, at.segment);
	}
	if (at.offset != lane->next.offset)
		return "it sent a write that does not continue its segment";
	lane->next = end_of(&frame->head);
	if (lane->is_joining)
		lane->next_block = lane->next.offset;
	return has_sound_blocks(lane, frame) ? NULL : "it sent a damaged block";
}

static const char *check_checkpoint(struct wh_copy_lane *lane, const struct wh_repl_frame *frame)
{
	struct wh_checkpoint_part part = part_of(lane->replica, frame);

	if (lane->running != NULL || !wh_list_empty(&lane->waiting))
		return "it sent a frame out of turn";
	if (frame->head.at.offset != lane->next.offset || part.bytes != frame->head.bytes)
		return "it sent a damaged checkpoint";
	lane->next.offset = part.is_last ? 0 : end_of(&frame->head).offset;
	return NULL;
}

const char *wh_copy_take(struct wh_replica *replica, struct wh_repl_frame *frame)
{
	struct wh_copy_lane *lane = &replica->standby.lanes[wh_repl_lane_of(&frame->head)];
	const char *fault = NULL;

	lane->taken_bytes += wh_repl_frame_bytes(&frame->head);
	if (lane->taken_bytes - lane->done_bytes > WH_REPL_WINDOW_BYTES)
		fault = "it sent more than its window";
	else if (frame->head.type == WH_REPL_WAL)
		fault = check_wal(lane, frame);
	else if (frame->head.type == WH_REPL_CHECKPOINT)
		fault = check_checkpoint(lane, frame);
	else if (frame->head.type != WH_REPL_REMOVE)
		lane->is_joining = frame->head.type == WH_REPL_JOIN;
	if (fault == NULL)
		wh_list_append(&lane->waiting, &frame->link);
	return fault;
}

static void finish(struct wh_copy_lane *lane)
{
	wh_list_append(&lane->gathered, &lane->running->link);
	while (!wh_list_empty(&lane->gathered)) {
		struct wh_repl_frame *frame = frame_of(wh_list_pop(&lane->gathered));

		lane->done_bytes += wh_repl_frame_bytes(&frame->head);
		wh_heap_free(lane->replica->heap, frame);
	}
	lane->running = NULL;
	lane->replica->is_due = true;
}

static const struct wh_repl_head *last_head(const struct wh_copy_lane *lane)
{
	return wh_list_empty(&lane->gathered) ? &lane->running->head
					      : &frame_of(lane->gathered.prev)->head;
}

/* Each shard's block comes in a frame of its own. Those that have arrived share one write. */
static void gather(struct wh_copy_lane *lane)
{
	while (!last_head(lane)->then_sync && !wh_list_empty(&lane->waiting) &&
	       lane->request.piece_count < WH_DISK_PIECES_MAX) {
		struct wh_repl_frame *next = frame_of(lane->waiting.next);

		if (next->head.type != WH_REPL_WAL ||
		    next->head.at.segment != lane->running->head.at.segment)
			return;
		wh_list_append(&lane->gathered, wh_list_pop(&lane->waiting));
		lane->pieces[lane->request.piece_count++] =
			(struct wh_disk_piece){ next->payload, next->head.bytes };
	}
}

static void submit(struct wh_copy_lane *lane, enum wh_disk_op op)
{
	lane->request.op = op;
	lane->replica->disk->ops->submit(lane->replica->disk, &lane->request);
	lane->replica->is_due = true;
}

/*     WAL           [create or rename, sync the directory], write
 *     CHECKPOINT    [create], write, [rename, sync the directory]
 *     REMOVE        remove */
static void on_step(struct wh_disk_request *request)
{
	struct wh_copy_lane *lane = WH_CONTAINER_OF(request, struct wh_copy_lane, request);
	struct wh_replica *replica = lane->replica;
	const struct wh_repl_head *head = last_head(lane);
	bool is_wal = head->type == WH_REPL_WAL;

	if (request->result < 0 && (request->op != WH_DISK_REMOVE || request->result != -ENOENT)) {
		wh_replica_fail_disk(replica, request->name, (int)request->result);
	} else if (request->op == WH_DISK_CREATE) {
		submit(lane, is_wal ? WH_DISK_SYNC_DIRECTORY : WH_DISK_WRITE);
	} else if (request->op == WH_DISK_SYNC_DIRECTORY && is_wal) {
		wh_store_file_name(request->name, head->at.segment);
		submit(lane, WH_DISK_WRITE);
	} else if (request->op == WH_DISK_WRITE && !is_wal && request->then_sync) {
		submit(lane, WH_DISK_RENAME);
	} else if (request->op == WH_DISK_RENAME) {
		submit(lane, WH_DISK_SYNC_DIRECTORY);
	} else {
		if (is_wal && request->then_sync)
			wh_ends_put(&replica->survey.ends, replica->heap, end_of(head));
		finish(lane);
	}
}

/* Returns the first step of a write to the WAL. */
static enum wh_disk_op prepare_wal(struct wh_copy_lane *lane)
{
	struct wh_replica *replica = lane->replica;
	struct wh_standby *self = &replica->standby;
	struct wh_disk_request *request = &lane->request;
	const struct wh_repl_head *head = &lane->running->head;
	struct wh_wal_position old = { 0 };

	gather(lane);
	request->then_sync = last_head(lane)->then_sync != 0;
	request->bytes = head->value;
	if (head->at.offset == 0) {
		old = wh_retired_take(replica, head);
		wh_ends_put(&replica->survey.ends, replica->heap, head->at);
		self->newest = (struct wh_wal_position){ head->at.segment, head->value };
		wh_zero_fill_begin(&self->zero_fill, old.offset, head->value);
	}
	if (head->at.segment == self->newest.segment && request->then_sync && !lane->is_joining)
		wh_zero_fill(&self->zero_fill, request, lane->pieces);
	wh_store_file_name(request->new_name, head->at.segment);
	wh_store_file_name(request->name, old.segment ?: head->at.segment);
	if (old.segment != 0)
		return WH_DISK_RENAME;
	return head->at.offset == 0 ? WH_DISK_CREATE : WH_DISK_WRITE;
}

static void start_request(struct wh_copy_lane *lane)
{
	struct wh_replica *replica = lane->replica;
	const struct wh_repl_head *head = &lane->running->head;

	lane->pieces[0] = (struct wh_disk_piece){ lane->running->payload, head->bytes };
	lane->request = (struct wh_disk_request){ .name = WH_NEW_CHECKPOINT_NAME,
						  .new_name = WH_CHECKPOINT_NAME,
						  .offset = head->at.offset,
						  .pieces = lane->pieces,
						  .piece_count = 1,
						  .done = on_step };
	if (head->type == WH_REPL_CHECKPOINT) {
		lane->request.then_sync = lane->next.offset == 0;
		submit(lane, head->at.offset == 0 ? WH_DISK_CREATE : WH_DISK_WRITE);
	} else if (head->type == WH_REPL_WAL) {
		submit(lane, prepare_wal(lane));
	} else {
		bool is_kept = wh_retired_keep(replica, head);

		wh_idmap_remove(&replica->survey.ends.map, replica->heap, head->at.segment);
		wh_store_file_name(lane->request.name, head->at.segment);
		if (is_kept)
			finish(lane);
		else
			submit(lane, WH_DISK_REMOVE);
	}
}

static void set_joining(struct wh_copy_lane *lane)
{
	struct wh_replica *replica = lane->replica;
	const struct wh_repl_head *head = &lane->running->head;

	replica->member.is_joining = head->type == WH_REPL_JOIN && wh_rule_holds(WH_RULE_JOINING);
	if (head->type == WH_REPL_JOIN)
		replica->member.id = head->value;
	if (!wh_replica_save(replica))
		return;
	wh_control_log_at(replica->base, WH_LOG_INFO,
			  head->type == WH_REPL_JOIN ? "this node is copying the primary's store"
						     : "this node has caught up with the primary");
	finish(lane);
}

/* A segment may be given up while a part of it is still on its way to the disk. */
static bool awaits_write(const struct wh_replica *replica, const struct wh_repl_frame *removal)
{
	const struct wh_copy_lane *lane = &replica->standby.lanes[WH_LANE_WAL];

	if (removal->head.type != WH_REPL_REMOVE)
		return false;
	WH_LIST_FOR_EACH(link, &lane->waiting) {
		if (frame_of(link)->head.at.segment == removal->head.at.segment)
			return true;
	}
	return lane->running != NULL && lane->running->head.at.segment == removal->head.at.segment;
}

void wh_copy_advance(struct wh_replica *replica)
{
	for (unsigned at = 0; at < WH_LANES; at++) {
		struct wh_copy_lane *lane = &replica->standby.lanes[at];

		if (replica->role == WH_IS_HALTED || lane->running != NULL ||
		    wh_list_empty(&lane->waiting) ||
		    awaits_write(replica, frame_of(lane->waiting.next)))
			continue;
		lane->running = frame_of(wh_list_pop(&lane->waiting));
		if (lane->running->head.type == WH_REPL_JOIN ||
		    lane->running->head.type == WH_REPL_JOINED)
			set_joining(lane);
		else
			start_request(lane);
		wh_survey_invalidate(replica);
	}
	wh_retired_advance(replica);
}

void wh_copy_abandon(struct wh_replica *replica)
{
	for (unsigned at = 0; at < WH_LANES; at++) {
		struct wh_list *waiting = &replica->standby.lanes[at].waiting;

		while (!wh_list_empty(waiting))
			wh_heap_free(replica->heap, frame_of(wh_list_pop(waiting)));
	}
	replica->standby.retired.count = 0;
	replica->standby.newest = (struct wh_wal_position){ 0 };
}

bool wh_copy_is_idle(const struct wh_replica *replica)
{
	return replica->standby.lanes[WH_LANE_WAL].running == NULL &&
	       replica->standby.lanes[WH_LANE_HOUSEKEEPING].running == NULL &&
	       !replica->standby.retired.is_removing;
}
