#include "control/conn/unacked.h"

#include "dataplane/amqp/method.h"

#define RUN_LENGTH 64
#define RUNS_AT_ONCE_MAX 256

/* A run takes in deliveries for this long, and so its timeout starts that much later. */
#define RUN_SPAN_US (100 * WH_MILLISECOND_US)

/* The entry's key is the first tag, and bit i of `alive` says that tag key + i is outstanding. */
struct run {
	struct wh_window_entry entry;
	wh_id consumer;
	uint64_t first_number;
	uint64_t held; /* those of `alive` that the open transaction settles */
	uint64_t delivered_us;
	uint32_t timeout_ms;
};

/* The entry's key is a run's, and `alive` is the bits of it that are settled so. The window
 * serves as a list here, in the order of the acks. */
struct held {
	struct wh_window_entry entry;
	enum wh_settlement how;
};

/* The window serves as a queue here. */
struct postponed {
	struct wh_window_entry entry;
	struct wh_msg_ack ack;
	uint64_t next_key; /* of a multiple one: the runs before it are done; 0 until it is checked
			    */
};

static struct run *run_at(const struct wh_ledger *ledger, size_t index)
{
	return wh_window_at(&ledger->runs, sizeof(struct run), index);
}

/* The last run if this delivery continues it, or else a new one. */
static struct run *run_for(struct wh_ledger *ledger, struct wh_heap *heap,
			   const struct wh_msg_tag_range *msg, uint64_t tag, uint64_t number)
{
	struct run *run =
		wh_window_empty(&ledger->runs) ? NULL : run_at(ledger, ledger->runs.end - 1);

	if (run != NULL && run->consumer == msg->consumer &&
	    msg->delivered_us - run->delivered_us < RUN_SPAN_US &&
	    tag - run->entry.key < RUN_LENGTH && tag - run->entry.key == number - run->first_number)
		return run;
	run = wh_window_append(&ledger->runs, sizeof(*run), heap);
	*run = (struct run){ { .key = tag },
			     msg->consumer,
			     number,
			     .delivered_us = msg->delivered_us,
			     .timeout_ms = msg->timeout_ms };
	return run;
}

void wh_ledger_add(struct wh_ledger *ledger, struct wh_heap *heap,
		   const struct wh_msg_tag_range *msg)
{
	for (uint64_t added = 0; added < msg->count;) {
		uint64_t tag = msg->first_tag + added;
		struct run *run = run_for(ledger, heap, msg, tag, msg->first_number + added);
		uint64_t offset = tag - run->entry.key;
		uint64_t count = WH_MIN(msg->count - added, RUN_LENGTH - offset);

		run->entry.alive |= wh_low_bits(count) << offset;
		added += count;
	}
	ledger->unacknowledged += msg->count;
}

static void tell_shard(struct wh_ledger *ledger, struct wh_ipc *ipc, struct run *run, uint64_t bits,
		       enum wh_settlement how)
{
	unsigned shard = wh_id_core(run->consumer);
	struct wh_msg_settle *msg = wh_ipc_latest(ipc, shard, WH_MSG_SETTLE);

	run->entry.alive &= ~bits;
	ledger->unacknowledged -= (uint64_t)__builtin_popcountll(bits);
	/* Dead letters leave in the order in which they were rejected. */
	if (msg != NULL && msg->consumer == run->consumer &&
	    msg->first_number == run->first_number && msg->how == how && how != WH_SETTLED_DEAD) {
		msg->numbers |= bits;
		return;
	}
	msg = wh_ipc_open(ipc, shard, WH_MSG_SETTLE, sizeof(*msg));
	*msg = (struct wh_msg_settle){ run->consumer, run->first_number, bits, how };
}

static enum wh_settlement settlement_of(const struct wh_msg_ack *ack)
{
	if (ack->requeue)
		return ack->method == WH_BASIC_REJECT ? WH_SETTLED_FAILED : WH_SETTLED_REQUEUED;
	return ack->method == WH_BASIC_NACK || ack->method == WH_BASIC_REJECT ? WH_SETTLED_DEAD
									      : WH_SETTLED_ACK;
}

static void settle_bits(struct wh_ledger *ledger, struct wh_ipc *ipc, struct run *run,
			uint64_t bits, const struct wh_msg_ack *ack)
{
	enum wh_settlement how = settlement_of(ack);

	if (bits == 0)
		return;
	if (!ledger->transacts || ack->method == WH_BASIC_RECOVER) {
		tell_shard(ledger, ipc, run, bits, how);
		return;
	}
	run->held |= bits;
	*(struct held *)wh_window_append(&ledger->held, sizeof(struct held), ipc->heap) =
		(struct held){ { run->entry.key, bits }, how };
}

static uint64_t outstanding(const struct run *run)
{
	return run->entry.alive & ~run->held;
}

/* The run in which the tag is outstanding, or NULL. */
static struct run *find(const struct wh_ledger *ledger, uint64_t tag)
{
	if (wh_window_empty(&ledger->runs))
		return NULL;

	struct run *run = run_at(ledger, wh_window_seek(&ledger->runs, sizeof(*run), tag));
	uint64_t offset = tag - run->entry.key;

	return tag >= run->entry.key && offset < RUN_LENGTH && (outstanding(run) & wh_bit(offset))
		       ? run
		       : NULL;
}

static void settle_up_to(struct wh_ledger *ledger, struct wh_ipc *ipc, uint64_t tag,
			 const struct wh_msg_ack *ack)
{
	for (size_t at = ledger->runs.first; at < ledger->runs.end; at++) {
		struct run *run = run_at(ledger, at);

		if (run->entry.key > tag)
			break;
		settle_bits(ledger, ipc, run,
			    outstanding(run) & wh_low_bits(tag - run->entry.key + 1), ack);
	}
	wh_window_trim(&ledger->runs, sizeof(struct run), ipc->heap);
}

bool wh_ledger_settle(struct wh_ledger *ledger, struct wh_ipc *ipc, const struct wh_msg_ack *ack,
		      uint64_t *unknown_tag)
{
	*unknown_tag = ack->first_tag;
	if (ack->multiple) {
		if (ack->last_tag != 0 && find(ledger, ack->last_tag) == NULL)
			return false;
		settle_up_to(ledger, ipc, ack->last_tag != 0 ? ack->last_tag : UINT64_MAX, ack);
		return true;
	}
	for (uint64_t tag = ack->first_tag; tag <= ack->last_tag;) {
		struct run *run = find(ledger, tag);

		if (run == NULL) {
			*unknown_tag = tag;
			return false;
		}

		uint64_t offset = tag - run->entry.key, gaps = ~(outstanding(run) >> offset);
		uint64_t unbroken = gaps != 0 ? (uint64_t)__builtin_ctzll(gaps) : RUN_LENGTH;
		uint64_t count = WH_MIN(unbroken, ack->last_tag - tag + 1);

		settle_bits(ledger, ipc, run, wh_low_bits(count) << offset, ack);
		if (run->entry.alive == 0)
			wh_window_trim(&ledger->runs, sizeof(*run), ipc->heap);
		tag += count;
	}
	return true;
}

static bool spans_many_runs(const struct wh_ledger *ledger, const struct wh_msg_ack *ack)
{
	size_t beyond = ledger->runs.first + RUNS_AT_ONCE_MAX;

	return ack->multiple && beyond < ledger->runs.end &&
	       (ack->last_tag == 0 || run_at(ledger, beyond)->entry.key <= ack->last_tag);
}

/* No outstanding tag is higher, and every tag that is yet to come is. */
static uint64_t highest_tag(const struct wh_ledger *ledger)
{
	if (wh_window_empty(&ledger->runs))
		return 0;

	const struct run *last = run_at(ledger, ledger->runs.end - 1);

	return last->entry.key + RUN_LENGTH - 1 - (uint64_t)__builtin_clzll(last->entry.alive | 1);
}

bool wh_ledger_postpone(struct wh_ledger *ledger, struct wh_heap *heap,
			const struct wh_msg_ack *ack)
{
	if (!wh_ledger_is_behind(ledger) && !spans_many_runs(ledger, ack))
		return false;

	struct postponed *kept = wh_window_append(&ledger->postponed, sizeof(*kept), heap);

	*kept = (struct postponed){ { .alive = 1 }, *ack };
	if (ack->multiple && ack->last_tag == 0) {
		kept->ack.last_tag = highest_tag(ledger);
		kept->next_key = 1;
	}
	return true;
}

void wh_ledger_postpone_end(struct wh_ledger *ledger, bool commit)
{
	ledger->ending = commit ? WH_TX_COMMITS : WH_TX_ROLLS_BACK;
}

static void end_next_held(struct wh_ledger *ledger, struct wh_ipc *ipc)
{
	if (wh_window_empty(&ledger->held)) {
		ledger->ending = WH_TX_GOES_ON;
		wh_window_clear(&ledger->held, ipc->heap);
		return;
	}

	const struct held *held = wh_window_at(&ledger->held, sizeof(*held), ledger->held.first++);
	struct run *run =
		run_at(ledger, wh_window_seek(&ledger->runs, sizeof(*run), held->entry.key));

	run->held &= ~held->entry.alive;
	if (ledger->ending == WH_TX_COMMITS)
		tell_shard(ledger, ipc, run, held->entry.alive, held->how);
	wh_window_trim(&ledger->runs, sizeof(*run), ipc->heap);
}

/* Returns false if the ack covers no further run. */
static bool settle_next_run(struct wh_ledger *ledger, struct wh_ipc *ipc, struct postponed *kept)
{
	size_t at = wh_window_seek(&ledger->runs, sizeof(struct run), kept->next_key);

	at += at < ledger->runs.end && run_at(ledger, at)->entry.key < kept->next_key;
	if (at == ledger->runs.end || run_at(ledger, at)->entry.key > kept->ack.last_tag)
		return false;

	struct run *run = run_at(ledger, at);

	kept->next_key = run->entry.key + 1;
	settle_bits(ledger, ipc, run,
		    outstanding(run) & wh_low_bits(kept->ack.last_tag - run->entry.key + 1),
		    &kept->ack);
	wh_window_trim(&ledger->runs, sizeof(*run), ipc->heap);
	return true;
}

bool wh_ledger_step(struct wh_ledger *ledger, struct wh_ipc *ipc, struct wh_msg_ack *refused)
{
	if (ledger->ending != WH_TX_GOES_ON) {
		end_next_held(ledger, ipc);
		return true;
	}

	struct postponed *kept =
		wh_window_at(&ledger->postponed, sizeof(*kept), ledger->postponed.first);

	if (kept->ack.multiple && kept->next_key == 0 && find(ledger, kept->ack.last_tag) != NULL)
		kept->next_key = 1;
	if (kept->next_key > 0 && settle_next_run(ledger, ipc, kept))
		return true;
	*refused = kept->ack;

	bool is_good = kept->next_key > 0 ||
		       wh_ledger_settle(ledger, ipc, &kept->ack, &refused->first_tag);

	if (++ledger->postponed.first == ledger->postponed.end)
		wh_window_clear(&ledger->postponed, ipc->heap);
	return is_good;
}

void wh_ledger_catch_up(struct wh_ledger *ledger, struct wh_ipc *ipc)
{
	struct wh_msg_ack refused;

	while (wh_ledger_is_behind(ledger) && wh_ledger_step(ledger, ipc, &refused))
		continue;
	wh_window_clear(&ledger->postponed, ipc->heap);
}

void wh_ledger_requeue_all(struct wh_ledger *ledger, struct wh_ipc *ipc)
{
	wh_ledger_catch_up(ledger, ipc);
	settle_up_to(ledger, ipc, UINT64_MAX,
		     &(struct wh_msg_ack){ .method = WH_BASIC_RECOVER, .requeue = true });
}

uint64_t wh_run_deadline_us(uint64_t delivered_us, uint32_t timeout_ms)
{
	return timeout_ms > 0 ? delivered_us + RUN_SPAN_US + timeout_ms * WH_MILLISECOND_US
			      : WH_NEVER;
}

uint64_t wh_ledger_deadline_us(const struct wh_ledger *ledger, uint32_t *timeout_ms)
{
	uint64_t earliest_us = WH_NEVER;

	for (size_t at = ledger->runs.first; at < ledger->runs.end; at++) {
		const struct run *run = run_at(ledger, at);
		uint64_t deadline_us = wh_run_deadline_us(run->delivered_us, run->timeout_ms);

		if (run->entry.alive != 0 && deadline_us < earliest_us) {
			earliest_us = deadline_us;
			*timeout_ms = run->timeout_ms;
		}
	}
	return earliest_us;
}

void wh_ledger_clear(struct wh_ledger *ledger, struct wh_heap *heap)
{
	wh_window_clear(&ledger->runs, heap);
	wh_window_clear(&ledger->held, heap);
	wh_window_clear(&ledger->postponed, heap);
	ledger->ending = WH_TX_GOES_ON;
	ledger->unacknowledged = 0;
}
