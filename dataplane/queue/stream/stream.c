/* The life of a stream, and the table of the type's functions. */
#include "dataplane/queue/stream/private.h"

static struct wh_queue *create(struct wh_queue_type *type, const struct wh_msg_query *msg,
			       const struct wh_queue_args *args)
{
	struct wh_stream_shard *streams = WH_CONTAINER_OF(type, struct wh_stream_shard, type);
	struct wh_shard *shard = streams->shard;
	struct wh_stream *stream = wh_heap_alloc(shard->heap, sizeof(*stream));

	*stream = (struct wh_stream){
		.streams = streams,
		.log = { &shard->wal, wh_special_subqueue_id(msg->store_id, WH_SUBQUEUE_STREAM),
			 1 },
		.notes = { &shard->wal, msg->store_id, WH_NOTE_STREAM_INDEX },
	};
	wh_queue_init(&stream->base, shard, type, msg, args);
	stream->base.uses_wal = wh_stream_is_stored(stream);
	wh_list_init(&stream->at_head);
	wh_list_init(&stream->positions);
	wh_stream_reader_init(&stream->peeker, stream, 0);
	return &stream->base;
}

static void destroy(struct wh_queue *base)
{
	struct wh_stream *stream = WH_STREAM(base);
	struct wh_heap *heap = base->shard->heap;

	wh_stream_continue_peek(stream, true);
	wh_stream_reader_rest(&stream->peeker);
	wh_stream_free_positions(stream);
	wh_stream_cache_drop(stream, UINT64_MAX);
	wh_window_clear(&stream->cache, heap);
	wh_window_clear(&stream->index, heap);
	wh_wal_log_delete(&stream->log);
	wh_queue_count_ready(base, -base->ready, -base->ready_bytes);
	wh_queue_fini(base);
	wh_heap_free(heap, stream);
}

static void args_changed(struct wh_queue *base)
{
	WH_STREAM(base)->next_entry_bytes = 0;
	wh_queue_make_runnable(base);
}

void wh_stream_run_by(struct wh_stream *stream, uint64_t deadline_us)
{
	struct wh_timer *timer = &stream->base.timer;

	if (!wh_timer_running(timer) || deadline_us < timer->deadline_us)
		wh_timer_set(stream->base.shard->wheel, timer, deadline_us);
}

static uint64_t count(const struct wh_queue *base, enum wh_query query)
{
	(void)query;
	return base->ready;
}

static bool is_empty(const struct wh_queue *base)
{
	return base->ready == 0;
}

static uint64_t draining(const struct wh_queue *base)
{
	(void)base;
	return 0;
}

static struct wh_totals usage(struct wh_queue *base, uint64_t *requeue_bytes)
{
	*requeue_bytes = 0;
	return (struct wh_totals){ base->ready, base->ready_bytes };
}

/* The cache does not count bodies, so take those in it to be of the stream's average size. */
static struct wh_storage_stats storage_of(const struct wh_stream *stream)
{
	const struct wh_queue *base = &stream->base;
	uint64_t cached = WH_MIN(stream->next - wh_stream_cache_start(stream), base->ready);

	if (!wh_stream_is_stored(stream) || base->ready == 0)
		return (struct wh_storage_stats){ 0 };
	return (struct wh_storage_stats){ base->ready - cached,
					  base->ready_bytes -
						  base->ready_bytes / base->ready * cached,
					  base->ready, base->ready_bytes };
}

/* A delivered message stays in the stream, so as in RabbitMQ it counts only as ready. */
static void stats(const struct wh_queue *base, struct wh_stats *stats)
{
	const struct wh_stream *stream = WH_STREAM(base);
	uint64_t unix_us = base->shard->now_us + base->shard->epoch_us;

	stats->unacknowledged = 0;
	stats->storage = storage_of(stream);
	if (base->ready > 0)
		stats->oldest_us = unix_us - WH_MIN(unix_us, wh_stream_first_unix_us(stream));
	stats->stream = (struct wh_stream_stats){
		stream->first,
		stream->next,
		.lag = wh_stream_greatest_lag(stream),
		.overtaken = stream->overtaken,
		.is_unreadable = base->shard->now_us < stream->fails_until_us,
	};
}

static void set_paging(struct wh_queue_type *type, const struct wh_msg_paging *msg)
{
	WH_CONTAINER_OF(type, struct wh_stream_shard, type)->limits = *msg;
}

static const struct wh_queue_type stream_type = {
	.create = create,
	.destroy = destroy,
	.args_changed = args_changed,
	.restore = wh_stream_restore,
	.restore_note = wh_stream_restore_note,
	.take_load = wh_stream_take_load,
	.enqueue = wh_stream_enqueue,
	.dispatch = wh_stream_dispatch,
	.count = count,
	.is_empty = is_empty,
	.draining = draining,
	.usage = usage,
	.stats = stats,
	.peek = wh_stream_peek,
	.consumer_bytes = sizeof(struct wh_stream_consumer),
	.init_consumer = wh_stream_init_consumer,
	.fini_consumer = wh_stream_fini_consumer,
	.settle = wh_stream_settle,
	.release = wh_stream_release,
	.consumer_stats = wh_stream_consumer_stats,
	.set_paging = set_paging,
};

void wh_streams_init(struct wh_stream_shard *streams, struct wh_shard *shard)
{
	*streams = (struct wh_stream_shard){ stream_type, shard };
	shard->types[WH_TYPE_STREAM] = &streams->type;
	wh_list_init(&streams->chunks);
	wh_list_init(&streams->loads);
	wh_list_init(&streams->waiting);
	wh_timer_init(&streams->timer, wh_streams_on_timer);
}
