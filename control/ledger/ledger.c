#include "control/ledger/ledger.h"

#define RUN_LENGTH 64

/* The entry's key is the first tag, and bit i of `alive` says that tag key + i is outstanding. */
struct run {
	struct wh_window_entry entry;
	wh_id consumer;
	uint64_t first_number;
};

static struct run *run_at(const struct wh_ledger *ledger, size_t index)
{
	return wh_window_at(&ledger->runs, sizeof(struct run), index);
}

/* The last run if this delivery continues it, or else a new one. */
static struct run *run_for(struct wh_ledger *ledger, struct wh_heap *heap, wh_id consumer,
			   uint64_t tag, uint64_t number)
{
	struct run *run =
		wh_window_empty(&ledger->runs) ? NULL : run_at(ledger, ledger->runs.end - 1);

	if (run != NULL && run->consumer == consumer && tag - run->entry.key < RUN_LENGTH &&
	    tag - run->entry.key == number - run->first_number)
		return run;
	run = wh_window_append(&ledger->runs, sizeof(*run), heap);
	*run = (struct run){ { .key = tag }, consumer, number };
	return run;
}

void wh_ledger_add(struct wh_ledger *ledger, struct wh_heap *heap, const struct wh_mail_run *mail)
{
	for (uint64_t added = 0; added < mail->count;) {
		uint64_t tag = mail->first_tag + added;
		struct run *run =
			run_for(ledger, heap, mail->consumer, tag, mail->first_number + added);
		uint64_t offset = tag - run->entry.key;
		uint64_t count = WH_MIN(mail->count - added, RUN_LENGTH - offset);

		run->entry.alive |= wh_low_bits(count) << offset;
		added += count;
	}
	ledger->unacknowledged += mail->count;
}

static void settle_bits(struct wh_ledger *ledger, struct wh_post *post, struct run *run,
			uint64_t bits, bool requeue)
{
	unsigned shard = wh_id_core(run->consumer);
	struct wh_mail_settle *mail = wh_post_latest(post, shard, WH_MAIL_SETTLE);

	if (bits == 0)
		return;
	run->entry.alive &= ~bits;
	ledger->unacknowledged -= (uint64_t)__builtin_popcountll(bits);
	if (mail != NULL && mail->consumer == run->consumer &&
	    mail->first_number == run->first_number && mail->requeue == requeue) {
		mail->numbers |= bits;
		return;
	}
	mail = wh_post_open(post, shard, WH_MAIL_SETTLE, sizeof(*mail));
	*mail = (struct wh_mail_settle){ run->consumer, run->first_number, bits, requeue };
}

/* The run in which the tag is outstanding, or NULL. */
static struct run *find(const struct wh_ledger *ledger, uint64_t tag)
{
	if (wh_window_empty(&ledger->runs))
		return NULL;

	struct run *run = run_at(ledger, wh_window_seek(&ledger->runs, sizeof(*run), tag));
	uint64_t offset = tag - run->entry.key;

	return tag >= run->entry.key && offset < RUN_LENGTH && (run->entry.alive & wh_bit(offset))
		       ? run
		       : NULL;
}

static void settle_up_to(struct wh_ledger *ledger, struct wh_post *post, uint64_t tag, bool requeue)
{
	for (size_t at = ledger->runs.first; at < ledger->runs.end; at++) {
		struct run *run = run_at(ledger, at);

		if (run->entry.key > tag)
			break;
		settle_bits(ledger, post, run,
			    run->entry.alive & wh_low_bits(tag - run->entry.key + 1), requeue);
	}
	wh_window_trim(&ledger->runs, sizeof(struct run), post->heap);
}

bool wh_ledger_settle(struct wh_ledger *ledger, struct wh_post *post, const struct wh_mail_ack *ack,
		      uint64_t *unknown_tag)
{
	*unknown_tag = ack->first_tag;
	if (ack->multiple) {
		if (ack->last_tag != 0 && find(ledger, ack->last_tag) == NULL)
			return false;
		settle_up_to(ledger, post, ack->last_tag != 0 ? ack->last_tag : UINT64_MAX,
			     ack->requeue);
		return true;
	}
	for (uint64_t tag = ack->first_tag; tag <= ack->last_tag;) {
		struct run *run = find(ledger, tag);

		if (run == NULL) {
			*unknown_tag = tag;
			return false;
		}

		uint64_t offset = tag - run->entry.key, gaps = ~(run->entry.alive >> offset);
		uint64_t unbroken = gaps != 0 ? (uint64_t)__builtin_ctzll(gaps) : RUN_LENGTH;
		uint64_t count = WH_MIN(unbroken, ack->last_tag - tag + 1);

		settle_bits(ledger, post, run, wh_low_bits(count) << offset, ack->requeue);
		if (run->entry.alive == 0)
			wh_window_trim(&ledger->runs, sizeof(*run), post->heap);
		tag += count;
	}
	return true;
}

void wh_ledger_requeue_all(struct wh_ledger *ledger, struct wh_post *post)
{
	settle_up_to(ledger, post, UINT64_MAX, true);
}

void wh_ledger_clear(struct wh_ledger *ledger, struct wh_heap *heap)
{
	wh_window_clear(&ledger->runs, heap);
	ledger->unacknowledged = 0;
}
