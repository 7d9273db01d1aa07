/* Work that one mail asks of a queue, and that can be too much for one turn: to requeue or
 * dead-letter any number of deliveries. What is left of it waits as a job. The queue delivers
 * nothing meanwhile, so that requeued messages keep their order, and its queries wait behind its
 * jobs. */
#include "dataplane/queue/dead_letter.h"

#define LOOK_AGAIN_US WH_MILLISECOND_US

/* A deletion waits for the queue's dead letters, unless none has gone for so long. */
#define PATIENCE_US (5 * WH_SECOND_US)

struct job {
	struct wh_list link;
	enum {
		SETTLE,
		RELEASE,
		QUERY
	} kind;
	union {
		struct wh_msg_settle settle;
		struct {
			wh_id consumer;
			struct wh_return why;
			struct wh_shard_channel *channel; /* whose other consumers follow */
		} release;
		struct {
			struct wh_msg_query msg;
			uint64_t letters, gives_up_us;
		} query;
	};
};

static void add(struct wh_shard *shard, struct wh_shard_queue *queue, struct job job)
{
	struct job *kept = wh_heap_alloc(shard->heap, sizeof(*kept));

	*kept = job;
	wh_list_append(&queue->jobs, &kept->link);
	queue->settling += job.kind != QUERY;
	wh_list_join(&shard->busy, &queue->busy_link);
}

/* Where the wait is short, the letter is worth it. Otherwise the message is deferred. */
static bool must_wait_for_letter(struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	return wh_queue_args(queue)->dead_letters && !wh_shard_is_starved(shard) &&
	       (shard->ipc->congested != 0 || !wh_credit_covers(shard->credit, WH_LEAST_COST));
}

/* Takes those that it has settled out of the mail. Returns whether that was all. */
static bool settle_some(struct wh_shard *shard, struct wh_msg_settle *msg)
{
	struct wh_shard_consumer *consumer = wh_idmap_get(&shard->consumers, msg->consumer);

	while (consumer != NULL && msg->numbers != 0) {
		struct wh_msg_settle part = *msg;

		if (shard->steps_left == 0 ||
		    (msg->how == WH_SETTLED_DEAD && must_wait_for_letter(shard, consumer->queue)))
			return false;
		if (msg->how == WH_SETTLED_DEAD && wh_queue_args(consumer->queue)->dead_letters)
			part.numbers &= -part.numbers;
		msg->numbers &= ~part.numbers;
		wh_shard_take_steps(shard, (uint64_t)__builtin_popcountll(part.numbers));
		wh_consumer_settle(shard, consumer, &part);
	}
	return true;
}

void wh_queue_settle_unusually(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			       const struct wh_msg_settle *msg)
{
	struct wh_shard_queue *queue = consumer->queue;
	struct job job = { .kind = SETTLE, .settle = *msg };

	wh_queue_charge_heap(queue);
	if (!wh_list_empty(&queue->jobs) || !settle_some(shard, &job.settle))
		add(shard, queue, job);
}

void wh_queue_release(struct wh_shard *shard, struct wh_shard_consumer *consumer,
		      struct wh_return why)
{
	struct wh_shard_queue *queue = consumer->queue;

	if ((consumer->in_flight > 0 && !wh_list_empty(&queue->jobs)) ||
	    !wh_consumer_give_back(shard, consumer, why))
		add(shard, queue,
		    (struct job){ .kind = RELEASE, .release = { consumer->id, why } });
}

void wh_queue_release_channel(struct wh_shard *shard, struct wh_shard_queue *queue,
			      struct wh_shard_channel *channel, struct wh_return why)
{
	add(shard, queue,
	    (struct job){ .kind = RELEASE, .release = { .why = why, .channel = channel } });
}

/* Returns whether that was all. */
static bool release_some(struct wh_shard *shard, struct job *job)
{
	struct wh_shard_channel *channel = job->release.channel;
	struct wh_shard_consumer *consumer =
		job->release.consumer != 0 ? wh_idmap_get(&shard->consumers, job->release.consumer)
					   : NULL;

	while (consumer == NULL || wh_consumer_give_back(shard, consumer, job->release.why)) {
		if (channel == NULL || wh_list_empty(&channel->consumers))
			return true;
		if (shard->steps_left == 0)
			return false;
		consumer =
			WH_LIST_FIRST(&channel->consumers, struct wh_shard_consumer, channel_link);
		job->release.consumer = consumer->id;
		wh_consumer_detach(shard, consumer);
		shard->steps_left--;
	}
	return false;
}

static void free_job(struct wh_shard *shard, struct job *job)
{
	if (job->kind == RELEASE)
		wh_heap_free(shard->heap, job->release.channel);
	wh_heap_free(shard->heap, job);
}

static bool deletes(enum wh_query query)
{
	return query == WH_QUERY_DELETE || query == WH_QUERY_DELETE_IF_EMPTY;
}

void wh_queue_query(struct wh_shard *shard, struct wh_shard_queue *queue,
		    const struct wh_msg_query *msg)
{
	if (wh_list_empty(&queue->jobs) &&
	    (!deletes(msg->query) ||
	     (wh_queue_unsent_letters(queue) == 0 && wh_list_empty(&queue->consumers))))
		wh_shard_answer(shard, msg);
	else
		add(shard, queue, (struct job){ .kind = QUERY, .query = { *msg } });
}

/* A deletion may be what has to make room, so it never waits for that. */
static bool awaits_letters(struct wh_shard *shard, const struct wh_shard_queue *queue,
			   struct job *job)
{
	uint64_t letters = wh_queue_unsent_letters(queue);

	if (!deletes(job->query.msg.query) || letters == 0 || shard->halted ||
	    wh_shard_is_starved(shard))
		return false;
	if (job->query.letters == 0 || letters < job->query.letters) {
		job->query.letters = letters;
		job->query.gives_up_us = shard->now_us + PATIENCE_US;
	}
	return shard->now_us < job->query.gives_up_us;
}

/* The jobs behind a deletion find nothing left to work on, but their queries are still answered. */
static void answer(struct wh_shard *shard, struct wh_shard_queue *queue, struct job *job)
{
	struct wh_list later;

	wh_list_init(&later);
	wh_list_splice(&later, &queue->jobs);
	wh_shard_answer(shard, &job->query.msg);
	if (wh_idmap_get(&shard->queues, job->query.msg.queue) != NULL) {
		wh_list_splice(&queue->jobs, &later);
		return;
	}
	while (!wh_list_empty(&later)) {
		struct job *next = WH_LIST_POP(&later, struct job, link);

		if (next->kind == QUERY)
			wh_shard_answer(shard, &next->query.msg);
		free_job(shard, next);
	}
}

/* Returns whether that was all. */
static bool destroy_some_consumers(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	queue->active = NULL;
	for (; shard->steps_left > 0 && !wh_list_empty(&queue->consumers); shard->steps_left--)
		wh_consumer_destroy(shard, WH_LIST_FIRST(&queue->consumers,
							 struct wh_shard_consumer, queue_link));
	return wh_list_empty(&queue->consumers);
}

static bool is_done(struct wh_shard *shard, struct wh_shard_queue *queue, struct job *job)
{
	if (job->kind == SETTLE)
		return settle_some(shard, &job->settle);
	if (job->kind == RELEASE)
		return release_some(shard, job);
	return !awaits_letters(shard, queue, job) &&
	       (job->query.msg.query != WH_QUERY_DELETE || destroy_some_consumers(shard, queue));
}

/* Returns whether the queue's first job is over. The queue may then be gone. */
static bool do_first(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct job *job = WH_LIST_FIRST(&queue->jobs, struct job, link);

	wh_queue_charge_heap(queue);
	if (!is_done(shard, queue, job))
		return false;
	wh_list_remove(&job->link);
	if (wh_list_empty(&queue->jobs))
		wh_list_remove(&queue->busy_link);
	queue->settling -= job->kind != QUERY;
	if (queue->settling == 0)
		wh_list_join(&shard->stirred, &queue->stirred_link);
	if (job->kind == QUERY)
		answer(shard, queue, job);
	free_job(shard, job);
	return true;
}

bool wh_shard_do_jobs(struct wh_shard *shard)
{
	struct wh_list unfinished;
	bool has_finished = false;

	wh_list_init(&unfinished);
	while (!wh_list_empty(&shard->busy) && shard->steps_left > 0) {
		struct wh_shard_queue *queue =
			WH_LIST_FIRST(&shard->busy, struct wh_shard_queue, busy_link);

		if (do_first(shard, queue))
			has_finished = true;
		else
			wh_list_append(&unfinished, wh_list_pop(&shard->busy));
	}
	wh_list_splice(&shard->busy, &unfinished);
	wh_charge_tenant(shard->heap, 0, WH_FOR_MESSAGES);
	if (!wh_list_empty(&shard->busy))
		wh_timer_set(shard->wheel, &shard->jobs_timer, shard->now_us + LOOK_AGAIN_US);
	return has_finished || shard->steps_left == 0;
}
