/* Checks all that the broker says about a queue against its account. */
#include "dataplane/amqp/properties.h"
#include "tests/sim/broker.h"
#include "tests/sim/coverage.h"
#include "tests/sim/crash/account.h"

#define EXPECT_OF(account, copy, condition, what)                                   \
	EXPECT(condition, "letter %lx, published to %s in life %u, %s", (copy)->id, \
	       (account)->name, (copy)->life, what)

static uint64_t deadline_us(const struct copy *copy, uint64_t arrival_us)
{
	return copy->ttl_ms != NO_LIMIT ? arrival_us + copy->ttl_ms * WH_MILLISECOND_US
					: UINT64_MAX;
}

static bool may_have_expired(const struct copy *copy)
{
	return unix_us() >= deadline_us(copy, copy->sent_us);
}

static bool may_have_overflowed(const struct account *account, const struct copy *copy)
{
	return (size_t)(copies_end(account) - copy) > copy->length_max;
}

static bool may_have_failed_too_often(const struct copy *copy)
{
	return copy->returns_max > copy->delivery_limit;
}

/* A suspect that a worker has sat on goes behind others that were requeued. */
static bool may_have_yielded(const struct copy *copy)
{
	return copy->closes > 1 && copy->delivery_limit != NO_LIMIT;
}

/* A retry that had no room in memory is ready only once it has been read back. */
static bool may_be_swapped(const struct account *account, const struct copy *copy)
{
	return run.plan.subqueue_bytes_max > 0 && account->retry_ms_max > 0 &&
	       copy->returns_max > 0;
}

/* Whether it can have gone in this life, with no word to the client. */
static bool may_have_vanished(const struct account *account, const struct copy *copy)
{
	return copy->taken_unseen || may_have_expired(copy) || may_have_overflowed(account, copy) ||
	       may_have_failed_too_often(copy);
}

static void note_gone(const struct account *account, struct copy *copy)
{
	copy->state = may_have_vanished(account, copy) ? GONE : GONE_FOR_GOOD;
	copy->settled_at = 0;
	copy->doomed = false;
}

static void note_missing(const struct account *account, struct copy *copy)
{
	EXPECT_OF(account, copy, copy->doubtful || may_have_vanished(account, copy),
		  "is lost or out of order");
	if (!copy->doubtful && !copy->taken_unseen && !may_have_failed_too_often(copy))
		cover(may_have_expired(copy) ? EVENT_EXPIRED : EVENT_OVERFLOWED);
	note_gone(account, copy);
}

static struct copy *find_copy(struct account *account, uint64_t id)
{
	size_t low = 0, high = account->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (account->copies[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	EXPECT(low < account->count && account->copies[low].id == id,
	       "letter %lx was never routed to %s", id, account->name);
	return &account->copies[low];
}

void copy_confirmed(struct copy *copy)
{
	copy->safe = copy->lasting;
	if (copy->accepted_us == 0)
		copy->accepted_us = unix_us();
}

void account_vouched(struct account *account, uint64_t calls, bool committed)
{
	while (account->first < account->count &&
	       account->copies[account->first].state == GONE_FOR_GOOD)
		account->first++;
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		if (copy->accepted_us != 0 || copy->published_at >= calls ||
		    copy->state == UNCOMMITTED || copy->state == GONE_FOR_GOOD)
			continue;
		copy->accepted_us = unix_us();
		copy->safe = copy->lasting && committed;
	}
}

/* Of what was published, with x-delivery-count unless that is 0. */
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
	return copy->route_digest + digest_bytes(wh_written(&writer));
}

/* One that was held with others when its channel closed gets another delivery, whatever the limit.
 */
static void check_count(const struct account *account, const struct copy *copy, uint64_t count)
{
	EXPECT_OF(account, copy, count >= copy->returns_min, "has a requeue that was not counted");
	EXPECT_OF(account, copy, count <= (counts_deliveries(account) ? copy->returns_max : 0),
		  "was counted too often");
	EXPECT_OF(account, copy, count <= (uint64_t)copy->delivery_limit + copy->closes,
		  "came beyond its limit");
}

static void check_delivery(const struct account *account, const struct copy *copy,
			   const struct receipt *receipt)
{
	EXPECT_OF(account, copy, copy->state != UNCOMMITTED, "came before its commit");
	EXPECT_OF(account, copy, copy->state != HELD, "came twice");
	EXPECT_OF(account, copy, copy->state < GONE, "came when it was gone");
	check_count(account, copy, (uint64_t)receipt->delivery_count);
	EXPECT_OF(account, copy,
		  receipt->digest == digest_of(copy, (uint64_t)receipt->delivery_count),
		  "has other properties or keys");
	EXPECT_OF(account, copy, copy->redelivered != (receipt->redelivered ? UNFLAGGED : FLAGGED),
		  receipt->redelivered ? "is flagged as redelivered" : "is not flagged");
	EXPECT_OF(account, copy,
		  copy->accepted_us == 0 ||
			  account->asked_us <= deadline_us(copy, copy->accepted_us),
		  "came after its deadline");
}

struct copy *account_delivered(struct account *account, const struct receipt *receipt)
{
	struct copy *copy = find_copy(account, receipt->id);

	EXPECT_OF(account, copy, account->taking, "came unasked");
	check_delivery(account, copy, receipt);
	for (struct copy *other = first_copy(account); other < copies_end(account); other++) {
		if (other >= copy && account->priority_max == 0)
			break;
		if (other->state == READY && !may_have_yielded(other) &&
		    !may_be_swapped(account, other) &&
		    (other->subqueue == copy->subqueue
			     ? other < copy
			     : other->subqueue > copy->subqueue && other->in_place))
			note_missing(account, other);
	}
	/* What one start has found, the next must too. */
	if (copy->life < history->life) {
		cover(EVENT_SURVIVOR);
		if (copy->returns_min == 0 && receipt->delivery_count > 0)
			cover(EVENT_COUNTED_SURVIVOR);
		copy->safe = true;
	}
	copy->doubtful = copy->taken_unseen = copy->in_place = false;
	copy->redelivered = FLAGGED;
	if (counts_deliveries(account))
		copy->returns_min = (uint32_t)receipt->delivery_count + 1;
	copy->state = account->no_ack ? GONE : HELD;
	copy->settled_at = 0;
	copy->owes_letter = copy->has_graves && !account->no_ack;
	return copy;
}

bool account_found_empty(struct account *account)
{
	if (broker_may_not_load(account->asked_us - run.epoch_us))
		return false;
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		if (copy->state == READY && copy->in_place)
			note_missing(account, copy);
	}
	return true;
}

void account_counted(struct account *account, uint64_t count)
{
	uint64_t least = 0, most = 0;

	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		if ((copy->state != READY && copy->state != WAITING) || !copy->in_place)
			continue;
		least += copy->state == READY && !copy->doubtful &&
			 !may_have_vanished(account, copy) && !may_be_swapped(account, copy);
		most++;
	}
	EXPECT(count >= least && count <= most, "%s has %lu messages instead of %lu to %lu",
	       account->name, count, least, most);
}

void account_purged(struct account *account)
{
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		if (copy->doomed)
			note_gone(account, copy);
	}
}

void account_deleted(struct account *account)
{
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		copy->state = GONE_FOR_GOOD;
		copy->owes_letter = false;
	}
	account->taken_from = false;
}

static bool may_have_died(const struct account *account, const struct copy *copy,
			  const struct receipt *receipt)
{
	const char *reason = receipt->death_reason;

	if (account->is_holder)
		return may_have_expired(copy) && receipt->delay_ms == -(int64_t)copy->ttl_ms;
	if (receipt->deaths != 1)
		return false;
	if (strcmp(reason, "delivery_limit") == 0)
		return may_have_failed_too_often(copy);
	if (strcmp(reason, "rejected") == 0)
		return copy->rejected;
	if (strcmp(reason, "expired") == 0)
		return may_have_expired(copy);
	return strcmp(reason, "maxlen") == 0 && may_have_overflowed(account, copy);
}

struct copy *account_mourned(struct account *account, unsigned grave, const struct receipt *receipt)
{
	struct copy *copy = find_copy(account, receipt->id);
	/* A crash can leave it in its queue, and with all its earlier letters in that queue's
	 * spool. So each life can send one letter more than the one before. */
	unsigned lives = 1 + history->crashes - copy->crashes_before;

	EXPECT_OF(account, copy, copy->has_graves && may_have_died(account, copy, receipt),
		  "died without cause");
	if (copy->life < history->life) {
		cover(account->is_holder ? EVENT_DELAYED_SURVIVOR : EVENT_DEAD_SURVIVOR);
		EXPECT_OF(account, copy, receipt->persistent || account->is_holder,
			  "is a transient dead letter of old");
	}
	if (copy->at_least_once)
		cover(EVENT_SPOOLED);
	if (strcmp(receipt->death_reason, "delivery_limit") == 0)
		cover(EVENT_POISON);
	copy->fresh_letters[grave] += !receipt->redelivered;
	EXPECT_OF(account, copy,
		  copy->fresh_letters[grave] <=
			  (copy->at_least_once ? lives * (lives + 1) / 2 : lives),
		  "died more often than the broker");
	return copy;
}

const struct copy *account_missing_letter(const struct account *account)
{
	for (const struct copy *copy = account->copies; copy < copies_end(account); copy++) {
		for (unsigned grave = 0; grave < GRAVES; grave++) {
			if (copy->safe && copy->owes_letter && copy->state != HELD &&
			    !copy->letter_settled[grave])
				return copy;
		}
	}
	return NULL;
}
