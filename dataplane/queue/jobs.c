/* Jobs: work that one IPC message asks of a queue, and that can be too much for one iteration, such
 * as requeueing or dead-lettering any number of deliveries. The queue delivers nothing meanwhile,
 * so that requeued messages keep their order, and its queries wait behind its jobs. */
#include "dataplane/queue/private.h"

#define RETRY_US WH_MILLISECOND_US

/* A deletion waits for the queue to drain, unless it has made no progress for this long. */
#define DRAIN_TIMEOUT_US (5 * WH_SECOND_US)

/* Owner: the shard's core. */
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
			struct wh_requeue_reason why;
			struct wh_shard_channel *channel; /* if its other consumers are to follow */
		} release;
		struct {
			struct wh_msg_query msg;
			uint64_t draining, gives_up_us;
		} query;
	};
};

static void add(struct wh_queue *queue, struct job job)
{
	struct job *copy = wh_heap_alloc(queue->shard->heap, sizeof(*copy));

	*copy = job;
	wh_list_append(&queue->jobs, &copy->link);
	queue->settling += job.kind != QUERY;
	wh_list_join(&queue->shard->busy, &queue->busy_link);
}

/* Clears the bits of the deliveries that it has settled. Returns whether the job is done. */
static bool settle_some(struct wh_shard *shard, struct wh_msg_settle *msg)
{
	struct wh_queue_consumer *consumer = wh_idmap_get(&shard->consumers, msg->consumer);

	if (consumer == NULL)
		return true;
	msg->numbers &= ~wh_queue_consumer_settle(consumer, msg);
	return msg->numbers == 0;
}

void wh_queue_job_settle(struct wh_queue *queue, const struct wh_msg_settle *msg)
{
	struct job job = { .kind = SETTLE, .settle = *msg };

	wh_queue_charge_heap(queue);
	if (!wh_list_empty(&queue->jobs) || !settle_some(queue->shard, &job.settle))
		add(queue, job);
}

void wh_queue_job_release(struct wh_queue_consumer *consumer, struct wh_requeue_reason why)
{
	struct wh_queue *queue = consumer->queue;

	wh_queue_charge_heap(queue);
	if ((consumer->in_flight > 0 && !wh_list_empty(&queue->jobs)) ||
	    !wh_queue_consumer_requeue_some(consumer, why))
		add(queue, (struct job){ .kind = RELEASE, .release = { consumer->id, why } });
}

void wh_queue_job_release_channel(struct wh_queue *queue, struct wh_shard_channel *channel,
				  struct wh_requeue_reason why)
{
	add(queue, (struct job){ .kind = RELEASE, .release = { .why = why, .channel = channel } });
}

/* Returns whether the job is done. */
static bool release_some(struct wh_shard *shard, struct job *job)
{
	struct wh_shard_channel *channel = job->release.channel;
	struct wh_queue_consumer *consumer =
		job->release.consumer != 0 ? wh_idmap_get(&shard->consumers, job->release.consumer)
					   : NULL;

	while (consumer == NULL || wh_queue_consumer_requeue_some(consumer, job->release.why)) {
		if (channel == NULL || wh_list_empty(&channel->consumers))
			return true;
		if (shard->steps_left == 0)
			return false;
		consumer =
			WH_LIST_FIRST(&channel->consumers, struct wh_queue_consumer, channel_link);
		job->release.consumer = consumer->id;
		wh_queue_consumer_detach(consumer);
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

void wh_queue_job_query(struct wh_queue *queue, const struct wh_msg_query *msg)
{
	wh_queue_charge_heap(queue);
	if (wh_list_empty(&queue->jobs) &&
	    (!deletes(msg->query) ||
	     (queue->type->draining(queue) == 0 && wh_list_empty(&queue->consumers))))
		wh_shard_run_query(queue->shard, msg);
	else
		add(queue, (struct job){ .kind = QUERY, .query = { *msg } });
}

static bool must_drain(struct wh_shard *shard, const struct wh_queue *queue, struct job *job)
{
	uint64_t draining = queue->type->draining(queue);

	if (!deletes(job->query.msg.query) || draining == 0 || shard->halted)
		return false;
	if (job->query.draining == 0 || draining < job->query.draining) {
		job->query.draining = draining;
		job->query.gives_up_us = shard->now_us + DRAIN_TIMEOUT_US;
	}
	return shard->now_us < job->query.gives_up_us;
}

/* Jobs behind a deletion have nothing left to work on, but their queries are still answered. */
static void answer(struct wh_shard *shard, struct wh_queue *queue, struct job *job)
{
	struct wh_list later;

	wh_list_init(&later);
	wh_list_splice(&later, &queue->jobs);
	wh_shard_run_query(shard, &job->query.msg);
	if (wh_idmap_get(&shard->queues, job->query.msg.queue) != NULL) {
		wh_list_splice(&queue->jobs, &later);
		return;
	}
	while (!wh_list_empty(&later)) {
		struct job *next = WH_LIST_POP(&later, struct job, link);

		if (next->kind == QUERY)
			wh_shard_run_query(shard, &next->query.msg);
		free_job(shard, next);
	}
}

/* Returns whether none is left. */
static bool destroy_some_consumers(struct wh_shard *shard, struct wh_queue *queue)
{
	queue->active = NULL;
	for (; shard->steps_left > 0 && !wh_list_empty(&queue->consumers); shard->steps_left--)
		wh_queue_consumer_destroy(
			WH_LIST_FIRST(&queue->consumers, struct wh_queue_consumer, queue_link));
	return wh_list_empty(&queue->consumers);
}

/* Works on a job, and returns whether it is done. A query is then ready to be answered. */
static bool run_some(struct wh_shard *shard, struct wh_queue *queue, struct job *job)
{
	if (job->kind == SETTLE)
		return settle_some(shard, &job->settle);
	if (job->kind == RELEASE)
		return release_some(shard, job);
	return !must_drain(shard, queue, job) &&
	       (job->query.msg.query != WH_QUERY_DELETE || destroy_some_consumers(shard, queue));
}

/* Returns whether the queue's first job is done. The queue may then have been deleted. */
static bool run_first(struct wh_shard *shard, struct wh_queue *queue)
{
	struct job *job = WH_LIST_FIRST(&queue->jobs, struct job, link);

	wh_queue_charge_heap(queue);
	if (!run_some(shard, queue, job))
		return false;
	wh_list_remove(&job->link);
	if (wh_list_empty(&queue->jobs))
		wh_list_remove(&queue->busy_link);
	queue->settling -= job->kind != QUERY;
	if (queue->settling == 0)
		wh_queue_make_runnable(queue);
	if (job->kind == QUERY)
		answer(shard, queue, job);
	free_job(shard, job);
	return true;
}

bool wh_shard_run_jobs(struct wh_shard *shard)
{
	struct wh_list unfinished;
	bool has_finished = false;

	wh_list_init(&unfinished);
	while (!wh_list_empty(&shard->busy) && shard->steps_left > 0) {
		struct wh_queue *queue = WH_LIST_FIRST(&shard->busy, struct wh_queue, busy_link);

		if (run_first(shard, queue))
			has_finished = true;
		else
			wh_list_append(&unfinished, wh_list_pop(&shard->busy));
	}
	wh_list_splice(&shard->busy, &unfinished);
	wh_charge_tenant(shard->heap, 0, WH_FOR_MESSAGES);
	if (!wh_list_empty(&shard->busy))
		wh_timer_set(shard->wheel, &shard->jobs_timer, shard->now_us + RETRY_US);
	return has_finished || shard->steps_left == 0;
}
