/* Frees the messages that a purge has discarded. Each one with a blob has to be visited, so a long
 * list is freed in steps. */
#include "dataplane/queue/classic/private.h"

#define STEP_US WH_MILLISECOND_US
#define VISITS_PER_STEP 4096

/* Returns how many messages it visited, and at least 1. */
static size_t free_first(struct wh_classic_shard *classic)
{
	struct wh_chunk *chunk = classic->discarded.first;
	struct wh_ipc *ipc = classic->shard->ipc;
	size_t visits = 1;

	if (chunk->has_blobs) {
		WH_CHUNK_FOR_EACH(message, chunk, 0) {
			wh_message_drop(ipc, message);
			visits++;
		}
	}
	classic->discarded.first = chunk->next;
	wh_heap_free(ipc->heap, chunk);
	return visits;
}

/* Other cores' blobs are dropped by IPC message, so this waits while a ring is congested. */
void wh_discard_on_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_classic_shard *classic =
		WH_CONTAINER_OF(timer, struct wh_classic_shard, discard_timer);
	const struct wh_ipc *ipc = classic->shard->ipc;

	for (size_t visits = 0; classic->discarded.first != NULL && visits < VISITS_PER_STEP &&
				(ipc->congested & wh_low_bits(wh_ipc_data_cores(ipc))) == 0;)
		visits += free_first(classic);
	if (classic->discarded.first != NULL)
		wh_timer_set(classic->shard->wheel, timer, now_us + STEP_US);
}

void wh_discard_ready(struct wh_classic_queue *queue, struct wh_message_list *list)
{
	struct wh_classic_shard *classic = queue->classic;

	wh_message_list_purge(list, classic->shard->ipc, &classic->discarded);
	if (!wh_timer_running(&classic->discard_timer))
		wh_discard_on_timer(&classic->discard_timer, classic->shard->now_us);
}
