/* A data core's poll iteration, and the dispatch of its IPC messages. */
#include "dataplane/lcore/lcore.h"

#include "dataplane/lib/assert.h"
#include "dataplane/lib/prefetch.h"
#include "dataplane/message/blob.h"

void wh_lcore_init(struct wh_lcore *core, struct wh_ipc *ipc,
		   const struct wh_lcore_settings *settings, uint64_t now_us)
{
	core->ipc = ipc;
	wh_usage_init(core, settings->memory_report_bytes);
	wh_wheel_init(&core->wheel, now_us);
	wh_routes_init(&core->routes, ipc->heap, settings->secret);
	wh_shard_init(&core->shard, ipc, &core->wheel, &core->routes, &core->credit,
		      settings->limits.memory_bytes);
	wh_classic_init(&core->classic, &core->shard);
	wh_streams_init(&core->streams, &core->shard);
	wh_conn_table_init(&core->conns, ipc, &core->wheel, &core->routes, &core->credit,
			   settings->limits);
	core->directs = (struct wh_idmap){ 0 };
	wh_list_init(&core->scheduled_directs);
	core->conns.now_us = core->shard.now_us = now_us;
}

static void on_memory_level(struct wh_lcore *core, const struct wh_msg_memory_level *msg)
{
	wh_shard_on_memory_level(&core->shard, msg);
	wh_conn_on_memory_level(&core->conns, msg);
}

static void on_barrier_done(struct wh_lcore *core, const struct wh_msg_barrier *msg)
{
	if ((msg->channel & WH_FORWARDER) != 0)
		wh_classic_on_barrier_done(&core->shard, msg);
	else
		wh_conn_on_barrier_done(&core->conns, msg);
}

static void on_refused(struct wh_lcore *core, const struct wh_msg_refused *msg)
{
	if ((msg->from.channel & WH_FORWARDER) != 0)
		wh_classic_on_refused(&core->shard, msg);
	else
		wh_conn_on_refused(&core->conns, &msg->from);
}

static void on_drop_blob(struct wh_lcore *core, const struct wh_msg_drop_blob *msg)
{
	wh_blob_on_drop(core->ipc, msg);
}

static void handle_msg(void *context, const struct wh_msg *msg)
{
	struct wh_lcore *core = context;

	wh_charge_tenant(core->ipc->heap, msg->tenant, wh_msg_accounts[msg->type]);
	switch (msg->type) {
#define TO_SHARD(type, from, body, handler, ...) WH_MSG_CASE(&core->shard, type, body, handler)
#define TO_CONN(type, from, body, handler, ...) WH_MSG_CASE(&core->conns, type, body, handler)
#define TO_ROUTES(type, from, body, handler, ...) WH_MSG_CASE(&core->routes, type, body, handler)
#define TO_LCORE(type, from, body, handler, ...) WH_MSG_CASE(core, type, body, handler)
#define MSG(...)
#include "dataplane/ipc/msg.def"
	default:
		WH_PANIC("an IPC message that is not for a data core");
	}
	wh_charge_tenant(core->ipc->heap, 0, WH_FOR_MESSAGES);
}

WH_HOT_INLINE void prefetch_msg(const struct wh_lcore *core, const struct wh_msg *msg,
				unsigned level)
{
	switch (msg->type) {
	case WH_MSG_PUBLISH:
		wh_shard_prefetch_publish(&core->shard, wh_msg_body(msg), level);
		break;
	case WH_MSG_SETTLE:
		wh_shard_prefetch_settle(&core->shard, wh_msg_body(msg), level);
		break;
	case WH_MSG_DELIVER:
		wh_conn_prefetch_deliver(&core->conns, wh_msg_body(msg), level);
		break;
	case WH_MSG_BARRIER_DONE:
		wh_conn_prefetch_barrier_done(&core->conns, wh_msg_body(msg), level);
		break;
	default:
		break;
	}
}

static void prefetch_msgs(void *context, const struct wh_msg *const *msgs, size_t count)
{
	for (unsigned level = 0; level < WH_PREFETCH_LEVELS; level++) {
		for (size_t at = 0; at < count; at++)
			prefetch_msg(context, msgs[at], level);
	}
}

static bool drain(struct wh_lcore *core)
{
	bool is_large =
		core->conns.channels.count + core->shard.queues.count >= WH_PREFETCH_ENTRIES_MIN;

	return wh_ipc_drain_prefetching(core->ipc, handle_msg, is_large ? prefetch_msgs : NULL,
					core) > 0;
}

bool wh_lcore_tick(struct wh_lcore *core, uint64_t now_us)
{
	core->conns.now_us = core->shard.now_us = now_us;
	return wh_wheel_run(&core->wheel, now_us) > 0;
}

bool wh_lcore_poll(struct wh_lcore *core)
{
	wh_conn_table_start_iteration(&core->conns);

	bool worked = wh_conn_table_busy(&core->conns) || !wh_list_empty(&core->shard.runnable);

	/* Flush first, so that freshly parsed publishes reach our own shard in this iteration. */
	if (worked) {
		wh_conn_table_finish_iteration(&core->conns);
		wh_ipc_flush(core->ipc);
	}
	worked |= drain(core);
	worked |= wh_shard_finish_iteration(&core->shard);
	wh_conn_table_finish_iteration(&core->conns);
	wh_direct_transmit_all(core);
	wh_usage_finish_iteration(core);
	worked |= core->ipc->unflushed != 0 || wh_conn_table_busy(&core->conns);
	wh_ipc_flush(core->ipc);
	return worked;
}

bool wh_lcore_has_work(const struct wh_lcore *core)
{
	return wh_ipc_has_input(core->ipc) || wh_conn_table_busy(&core->conns) ||
	       !wh_list_empty(&core->shard.runnable) || !wh_list_empty(&core->shard.busy);
}
