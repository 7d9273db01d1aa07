/* Updates a queue's model for what the client sends, and for restarts. */
#include "tests/sim/crash/model.h"

struct history *history;

struct copy *model_publish(struct queue_model *model, const struct outgoing *message,
			   uint32_t ttl_ms, uint64_t calls, bool in_transaction)
{
	struct copy *copy = &model->copies[model->count++];

	*copy = (struct copy){
		.id = message->id,
		.digest = message_digest(message),
		.route_digest = message_route_digest(text_or_empty(message->exchange),
						     wh_text(message->key)),
		.state = in_transaction ? UNCOMMITTED : READY,
		.subqueue = WH_MIN(message->priority, model->priority_max),
		.boot = history->boot,
		.crashes_before = history->crashes,
		.stops_without_room_before = history->stops_without_room,
		.ttl_ms = WH_MIN(ttl_ms, model->ttl_ms),
		.length_max = model->length_max,
		.delivery_limit = model->delivery_limit,
		.sent_us = unix_us(),
		.published_at = calls,
		.persists = (message->persistent || model->is_quorum || model->is_delay_queue) &&
			    model->durable && !model->exclusive,
		/* A delay queue stores even a transient message, but the DLQs do not. */
		.owes_dead_letter = model->has_dlqs && message->persistent,
		.has_dlqs = model->has_dlqs,
		.at_least_once = model->at_least_once,
	};

	struct wh_writer properties = wh_writer_of(copy->properties, sizeof(copy->properties));

	message_write_properties(&properties, message);
	copy->properties_bytes = (uint8_t)wh_written(&properties).size;
	return copy;
}

void model_commit(struct queue_model *model, uint64_t calls)
{
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		if (copy->state == UNCOMMITTED) {
			copy->state = READY;
			copy->published_at = calls;
		}
	}
}

void model_roll_back(struct queue_model *model)
{
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		if (copy->state == UNCOMMITTED) {
			copy->state = GONE_FOR_GOOD;
			copy->has_dlqs = copy->owes_dead_letter = false;
		}
	}
}

void model_settle(struct copy *copy, const struct wh_method *settlement, uint64_t calls)
{
	if (copy->state != HELD)
		return;
	copy->state = settlement->requeue ? REQUEUED : GONE;
	copy->settled_at = calls;
	copy->requeues_max += settlement->requeue;
	copy->consumed = settlement->id == WH_BASIC_ACK;
	if (copy->consumed)
		copy->owes_dead_letter = false;
	else if (!settlement->requeue)
		copy->rejected = true;
}

void model_snapshot(struct queue_model *model)
{
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		if (copy->state == REQUEUED) {
			copy->state = model->retry_ms_max > 0 ? WAITING : READY;
			copy->retry_us = 0;
		}
		if (copy->state == WAITING && copy->retry_us != 0 && copy->retry_us < unix_us())
			copy->state = READY;
		copy->in_snapshot = copy->state == READY || copy->state == WAITING;
	}
}

void model_time_retries(struct queue_model *model)
{
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		if (copy->state == WAITING && copy->retry_us == 0)
			copy->retry_us = unix_us() + model->retry_ms_max * WH_MILLISECOND_US;
	}
}

void model_will_take(struct queue_model *model, bool no_ack)
{
	model_snapshot(model);
	model->taken_from = model->taking = true;
	model->no_ack = no_ack;
	model->asked_us = unix_us();
}

void model_will_purge(struct queue_model *model)
{
	model_snapshot(model);
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		copy->being_removed = copy->in_snapshot;
		copy->owes_dead_letter &= !copy->being_removed;
	}
}

void model_will_delete(struct queue_model *model)
{
	model->deleted_us = unix_us();
	model_roll_back(model);
	model_snapshot(model);
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		copy->being_removed = true;
		copy->owes_dead_letter = false;
	}
}

void model_close(struct queue_model *model)
{
	model_roll_back(model);
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		if (copy->state != HELD && (copy->state >= GONE || !model->taking))
			continue;
		copy->taken_unseen |= copy->state != HELD && model->no_ack;
		if (copy->state == HELD || model->retry_ms_max > 0)
			copy->state = REQUEUED;
		copy->requeues_max++;
		copy->closes++;
		copy->owes_dead_letter &= !copy->taken_unseen;
		copy->redelivered = WH_MAX(copy->redelivered, MAYBE_FLAGGED);
	}
	model->taking = false;
}

/* A dead message stays in its queue's part of the WAL until there is room for its dead letter, and
 * nothing there says that it died. */
static bool may_await_room(const struct queue_model *model, const struct copy *copy)
{
	return history->stopped_without_room && copy->has_dlqs && !model->is_delay_queue &&
	       !copy->consumed;
}

static void carry_over(const struct queue_model *model, struct copy *copy, bool crashed,
		       uint64_t answered_calls)
{
	if (copy->accepted_us == 0)
		copy->accepted_us = unix_us();
	/* A clean stop syncs all that had arrived. */
	copy->guaranteed |= copy->persists && !crashed && copy->boot == history->boot &&
			    copy->published_at < answered_calls;
	if (!copy->persists ||
	    (copy->state == GONE && !crashed && copy->settled_at < answered_calls &&
	     !may_await_room(model, copy))) {
		copy->state = GONE_FOR_GOOD;
		return;
	}
	copy->may_be_lost |= !copy->guaranteed || copy->state == GONE || copy->taken_unseen ||
			     copy->being_removed;
	copy->taken_unseen = copy->being_removed = copy->consumed = false;
	copy->requeues_min = 0;
	/* Its retry delay may still be running. */
	copy->state = copy->requeues_max > 0 ? REQUEUED : READY;
}

void model_end_boot(struct queue_model *model, bool crashed, uint64_t answered_calls)
{
	model_close(model);
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		if (copy->state == GONE_FOR_GOOD)
			continue;
		carry_over(model, copy, crashed, answered_calls);
		if (crashed && model->taken_from)
			copy->redelivered = WH_MAX(copy->redelivered, MAYBE_FLAGGED);
	}
}
