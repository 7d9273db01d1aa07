/* The messages of one queue.
 *
 * They are packed into chunks in the order of arrival and stay where they are while they are
 * delivered. Taking one yields its place, which is later either discarded or put back. A chunk is
 * freed with its last message. Messages that were put back are ordered by their original position,
 * and are all older than any that is fresh, which is to say never taken.
 *
 * A fresh message that is due before an older one is a stray. When it expires it leaves a void,
 * which is skipped. The first fresh message is never one. */
#pragma once

#include "dataplane/lib/timer.h"
#include "dataplane/queue/agenda.h"

/* What a queue keeps with a message. Owner: the queue's core, as for everything here. */
struct wh_trailer {
	uint64_t deadline_us; /* WH_NEVER for none */
	uint64_t number;      /* in the log; 0 for none */
	uint64_t born_us;
	bool persistent;
};

/* All zeroes is an empty backlog, and an empty backlog holds no memory. */
struct wh_backlog {
	uint64_t ready; /* fresh and returned */
	struct wh_chunk *first, *last;
	uint32_t first_offset;
	uint8_t priority;
	bool is_tail; /* it will be joined to another, and nothing expires in it */
	uint64_t next_position;
	size_t fresh_bytes;            /* with their blobs, and with voids that still take memory */
	uint64_t burst_position;       /* at which it last had no fresh message */
	uint64_t latest_deadline_us;   /* of the fresh messages, or later */
	struct wh_agenda returned;     /* by rank, and then by position */
	uint64_t returned_deadline_us; /* none of those is due earlier */
	struct wh_agenda strays;       /* by deadline; some may have been taken since */
};

/* The position of the oldest fresh message. */
static inline uint64_t wh_backlog_fresh_position(const struct wh_backlog *backlog)
{
	return backlog->first != NULL ? backlog->first->position + backlog->first_offset
				      : backlog->next_position;
}

/* Copies in messages that lie back to back, none of them in a blob. */
void wh_backlog_append(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_bytes messages,
		       uint64_t count, uint64_t now_us);

/* Adds a message, and returns it for the caller to fill in what follows the header. */
struct wh_message *wh_backlog_place(struct wh_backlog *backlog, struct wh_heap *heap,
				    struct wh_message header, struct wh_trailer trailer);

/* Copies in any message, and returns the copy. Takes its reference to a blob. */
const struct wh_message *wh_backlog_append_one(struct wh_backlog *backlog, struct wh_ipc *ipc,
					       const struct wh_message *message,
					       struct wh_trailer trailer);

/* Moves the messages of a tail to the end of the backlog. It looks at each only if they `expire`.
 */
void wh_backlog_join(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_backlog *tail,
		     bool expire);

/* The message that would be taken next. There must be one ready. */
static inline struct wh_place wh_backlog_front(const struct wh_backlog *backlog)
{
	return backlog->returned.count > 0 ? backlog->returned.entries[0].place
					   : wh_place_at(backlog->first, backlog->first_offset);
}

/* Takes the first `count` fresh messages, which are `bytes` long and lie in one chunk. It is for
 * backlogs without voids. */
static inline void wh_backlog_skip(struct wh_backlog *backlog, uint64_t count, uint32_t bytes)
{
	backlog->ready -= count;
	backlog->fresh_bytes -= bytes;
	backlog->first_offset += bytes;
	if (backlog->first_offset == backlog->first->used) {
		backlog->first = backlog->first->next;
		backlog->first_offset = 0;
	}
}

/* Takes the oldest message. There must be one ready. */
struct wh_place wh_backlog_take(struct wh_backlog *backlog, struct wh_heap *heap);

/* Makes a taken message ready again, behind those that were put back with a lower rank. */
void wh_backlog_put_behind(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_place place,
			   uint64_t rank);

/* Makes a taken message ready again, in its original position. */
static inline void wh_backlog_put_back(struct wh_backlog *backlog, struct wh_heap *heap,
				       struct wh_place place)
{
	wh_backlog_put_behind(backlog, heap, place, 0);
}

/* Nothing that is fresh expires before this. */
uint64_t wh_backlog_fresh_deadline(const struct wh_backlog *backlog);

/* Takes a fresh message whose deadline is before `now_us`, wherever it is. False if there is none.
 */
bool wh_backlog_take_expired(struct wh_backlog *backlog, struct wh_heap *heap, uint64_t now_us,
			     struct wh_place *place);

/* Takes up to `most` such that were put back, and adds them to `expired` by position. It looks at
 * all that were put back. */
void wh_backlog_take_expired_returned(struct wh_backlog *backlog, struct wh_heap *heap,
				      uint64_t now_us, size_t most, struct wh_agenda *expired);

/* These two are for a backlog that has fresh messages. Where those of its last chunk start: */
static inline uint32_t wh_backlog_last_offset(const struct wh_backlog *backlog)
{
	return backlog->last == backlog->first ? backlog->first_offset : 0;
}

/* Discards them. Before anything else is done with the backlog, call the next one. */
void wh_backlog_cut_last(struct wh_backlog *backlog, struct wh_ipc *ipc);

/* Returns the earliest deadline among the strays that were cut, or WH_NEVER. */
uint64_t wh_backlog_forget_cut_strays(struct wh_backlog *backlog, struct wh_heap *heap);

/* Discards everything that is ready. */
void wh_backlog_purge(struct wh_backlog *backlog, struct wh_ipc *ipc);
