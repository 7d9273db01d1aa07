/* Checks everything that the broker says about a queue against the model of that queue. */
#include "dataplane/amqp/properties.h"
#include "dataplane/wal/crc32c.h"
#include "tests/sim/broker.h"
#include "tests/sim/coverage.h"
#include "tests/sim/crash/model.h"

#define EXPECT_OF(model, copy, condition, what)                                      \
	EXPECT(condition, "message %lx, published to %s in boot %u, %s", (copy)->id, \
	       (model)->name, (copy)->boot, what)

static uint64_t deadline_us(const struct copy *copy, uint64_t arrival_us)
{
	return copy->ttl_ms != NO_LIMIT ? arrival_us + copy->ttl_ms * WH_MILLISECOND_US
					: UINT64_MAX;
}

static bool may_have_expired(const struct copy *copy)
{
	return unix_us() >= deadline_us(copy, copy->sent_us);
}

static bool may_have_overflowed(const struct queue_model *model, const struct copy *copy)
{
	return (size_t)(copies_end(model) - copy) > copy->length_max;
}

static bool may_have_failed_too_often(const struct copy *copy)
{
	return copy->requeues_max > copy->delivery_limit;
}

/* A suspect that a consumer has held without acking goes behind other requeued messages. */
static bool may_have_moved_back(const struct copy *copy)
{
	return copy->closes > 1 && copy->delivery_limit != NO_LIMIT;
}

/* A delayed retry that was paged out is ready only once it has been read back. */
static bool may_be_on_disk(const struct queue_model *model, const struct copy *copy)
{
	return run.plan.subqueue_bytes_max > 0 && model->retry_ms_max > 0 && copy->requeues_max > 0;
}

/* Whether the message can have left the queue in this boot without the client being told. */
static bool may_have_vanished(const struct queue_model *model, const struct copy *copy)
{
	return copy->taken_unseen || may_have_expired(copy) || may_have_overflowed(model, copy) ||
	       may_have_failed_too_often(copy);
}

static void note_gone(const struct queue_model *model, struct copy *copy)
{
	copy->state = may_have_vanished(model, copy) ? GONE : GONE_FOR_GOOD;
	copy->settled_at = 0;
	copy->being_removed = false;
}

static void note_missing(const struct queue_model *model, struct copy *copy)
{
	EXPECT_OF(model, copy, copy->may_be_lost || may_have_vanished(model, copy),
		  "is lost or out of order");
	if (!copy->may_be_lost && !copy->taken_unseen && !may_have_failed_too_often(copy))
		cover(may_have_expired(copy) ? EVENT_EXPIRED : EVENT_OVERFLOWED);
	note_gone(model, copy);
}

static struct copy *find_copy(struct queue_model *model, uint64_t id)
{
	size_t low = 0, high = model->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (model->copies[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	EXPECT(low < model->count && model->copies[low].id == id,
	       "message %lx was never routed to %s", id, model->name);
	return &model->copies[low];
}

void copy_confirmed(struct copy *copy)
{
	copy->guaranteed = copy->persists;
	if (copy->accepted_us == 0)
		copy->accepted_us = unix_us();
}

void model_answered(struct queue_model *model, uint64_t calls, bool committed)
{
	while (model->first < model->count && model->copies[model->first].state == GONE_FOR_GOOD)
		model->first++;
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		if (copy->accepted_us != 0 || copy->published_at >= calls ||
		    copy->state == UNCOMMITTED || copy->state == GONE_FOR_GOOD)
			continue;
		copy->accepted_us = unix_us();
		copy->guaranteed = copy->persists && committed;
	}
}

/* The digest of the published message, with x-delivery-count added unless that is 0. */
static uint64_t digest_of(const struct copy *copy, uint64_t delivery_count)
{
	struct wh_properties published =
		wh_properties_trusted(wh_bytes_of(copy->properties, copy->properties_bytes));
	struct wh_property_changes changes = { 0 };
	struct arguments headers = { 0 };
	uint8_t bytes[PROPERTIES_BYTES_MAX];
	struct wh_writer writer = wh_writer_of(bytes, sizeof(bytes));

	if (delivery_count == 0)
		return copy->digest;
	arguments_add_number(&headers, "x-delivery-count", delivery_count);
	changes.values[WH_PROPERTY_HEADERS] = wh_bytes_of(headers.bytes, headers.size);
	wh_properties_write(&writer, &published, &changes);
	return copy->route_digest + wh_crc32c(wh_written(&writer));
}

/* A message that was unacked along with others when its channel closed gets one more delivery,
 * whatever the limit. */
static void check_count(const struct queue_model *model, const struct copy *copy, uint64_t count)
{
	EXPECT_OF(model, copy, count >= copy->requeues_min, "has a requeue that was not counted");
	EXPECT_OF(model, copy, count <= (counts_deliveries(model) ? copy->requeues_max : 0),
		  "was counted too often");
	EXPECT_OF(model, copy, count <= (uint64_t)copy->delivery_limit + copy->closes,
		  "came beyond its limit");
}

static void check_delivery(const struct queue_model *model, const struct copy *copy,
			   const struct incoming *incoming)
{
	EXPECT_OF(model, copy, copy->state != UNCOMMITTED, "came before its commit");
	EXPECT_OF(model, copy, copy->state != HELD, "came twice");
	EXPECT_OF(model, copy, copy->state < GONE, "came when it was gone");
	check_count(model, copy, (uint64_t)incoming->delivery_count);
	EXPECT_OF(model, copy,
		  incoming->digest == digest_of(copy, (uint64_t)incoming->delivery_count),
		  "has other properties or keys");
	EXPECT_OF(model, copy, copy->redelivered != (incoming->redelivered ? UNFLAGGED : FLAGGED),
		  incoming->redelivered ? "is flagged as redelivered" : "is not flagged");
	EXPECT_OF(model, copy,
		  copy->accepted_us == 0 || model->asked_us <= deadline_us(copy, copy->accepted_us),
		  "came after its deadline");
}

struct copy *model_delivered(struct queue_model *model, const struct incoming *incoming)
{
	struct copy *copy = find_copy(model, incoming->id);

	EXPECT_OF(model, copy, model->taking, "came unasked");
	check_delivery(model, copy, incoming);
	for (struct copy *other = first_copy(model); other < copies_end(model); other++) {
		if (other >= copy && model->priority_max == 0)
			break;
		if (other->state == READY && !may_have_moved_back(other) &&
		    !may_be_on_disk(model, other) &&
		    (other->subqueue == copy->subqueue
			     ? other < copy
			     : other->subqueue > copy->subqueue && other->in_snapshot))
			note_missing(model, other);
	}
	/* A message that survived one restart must survive the next too. */
	if (copy->boot < history->boot) {
		cover(EVENT_SURVIVOR);
		if (copy->requeues_min == 0 && incoming->delivery_count > 0)
			cover(EVENT_COUNTED_SURVIVOR);
		copy->guaranteed = true;
	}
	copy->may_be_lost = copy->taken_unseen = copy->in_snapshot = false;
	copy->redelivered = FLAGGED;
	if (counts_deliveries(model))
		copy->requeues_min = (uint32_t)incoming->delivery_count + 1;
	copy->state = model->no_ack ? GONE : HELD;
	copy->consumed = model->no_ack;
	copy->settled_at = 0;
	copy->owes_dead_letter = copy->has_dlqs && !model->no_ack;
	return copy;
}

bool model_found_empty(struct queue_model *model)
{
	if (broker_read_may_fail(model->asked_us - run.epoch_us))
		return false;
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		if (copy->state == READY && copy->in_snapshot)
			note_missing(model, copy);
	}
	return true;
}

static void check_total(struct queue_model *model, uint64_t count, uint64_t dead_max)
{
	uint64_t least = 0, most = dead_max;

	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		if ((copy->state != READY && copy->state != WAITING) || !copy->in_snapshot)
			continue;
		least += copy->state == READY && !copy->may_be_lost &&
			 !may_have_vanished(model, copy) && !may_be_on_disk(model, copy);
		most++;
	}
	EXPECT(count >= least && count <= most, "%s has %lu messages instead of %lu to %lu",
	       model->name, count, least, most);
}

void model_counted(struct queue_model *model, uint64_t count)
{
	check_total(model, count, 0);
}

/* A deletion drops the dead messages whose dead letters wait for room, and counts them too. */
void model_counted_by_deletion(struct queue_model *model, uint64_t count)
{
	uint64_t dead_max = 0;

	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++)
		dead_max += copy->state == GONE && copy->has_dlqs && !copy->consumed;
	check_total(model, count,
		    broker_no_room_us + run.epoch_us >= model->deleted_us ? dead_max : 0);
}

void model_purged(struct queue_model *model)
{
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		if (copy->being_removed)
			note_gone(model, copy);
	}
}

void model_deleted(struct queue_model *model)
{
	for (struct copy *copy = first_copy(model); copy < copies_end(model); copy++) {
		copy->state = GONE_FOR_GOOD;
		copy->owes_dead_letter = false;
	}
	model->taken_from = false;
}

static bool may_have_died(const struct queue_model *model, const struct copy *copy,
			  const struct incoming *incoming)
{
	const char *reason = incoming->death_reason;

	if (model->is_delay_queue)
		return may_have_expired(copy) && incoming->delay_ms == -(int64_t)copy->ttl_ms;
	if (incoming->deaths != 1)
		return false;
	if (strcmp(reason, "delivery_limit") == 0)
		return may_have_failed_too_often(copy);
	if (strcmp(reason, "rejected") == 0)
		return copy->rejected;
	if (strcmp(reason, "expired") == 0)
		return may_have_expired(copy);
	return strcmp(reason, "maxlen") == 0 && may_have_overflowed(model, copy);
}

struct copy *model_dead_lettered(struct queue_model *model, unsigned dlq,
				 const struct incoming *incoming)
{
	struct copy *copy = find_copy(model, incoming->id);
	/* A crash can leave the message in its queue, and also all its earlier dead letters in that
	 * queue's spool. So each boot can send one dead letter more than the previous boot. */
	unsigned boots = 1 + history->crashes - copy->crashes_before;
	/* A stop does not wait for room, so it can leave a message in only some of its queues. */
	unsigned cut_short = history->stops_without_room - copy->stops_without_room_before;

	EXPECT_OF(model, copy, copy->has_dlqs && may_have_died(model, copy, incoming),
		  "died without cause");
	if (copy->boot < history->boot) {
		cover(model->is_delay_queue ? EVENT_DELAYED_SURVIVOR : EVENT_DEAD_SURVIVOR);
		EXPECT_OF(model, copy, incoming->persistent || model->is_delay_queue,
			  "is a transient dead letter from an earlier boot");
	}
	if (copy->at_least_once)
		cover(EVENT_SPOOLED);
	if (strcmp(incoming->death_reason, "delivery_limit") == 0)
		cover(EVENT_POISON);
	copy->dead_letters[dlq] += !incoming->redelivered;
	EXPECT_OF(model, copy,
		  copy->dead_letters[dlq] <=
			  (copy->at_least_once ? boots * (boots + 1) / 2 : boots) + cut_short,
		  "was dead-lettered more often than crashes explain");
	return copy;
}

const struct copy *model_missing_dead_letter(const struct queue_model *model)
{
	for (const struct copy *copy = model->copies; copy < copies_end(model); copy++) {
		for (unsigned dlq = 0; dlq < DLQS; dlq++) {
			if (copy->guaranteed && copy->owes_dead_letter && copy->state != HELD &&
			    !copy->dead_letter_acked[dlq])
				return copy;
		}
	}
	return NULL;
}
