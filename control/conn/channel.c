#include "control/conn/channel.h"

#include <inttypes.h>

#include "control/conn/consumer.h"

/* Beyond this, control rather stalls than let a client's acks pile up. */
#define POSTPONED_ACKS_MAX 16384

void wh_channel_tell_conn(struct wh_control *control, const struct wh_control_channel *channel,
			  enum wh_channel_change change, struct wh_bytes tail)
{
	wh_id conn = channel->connection->id;

	WH_SEND_WITH_TAIL(control->ipc, wh_id_core(conn), WH_MSG_CHANNEL, tail,
			  (struct wh_msg_channel){ conn, channel->id, channel->number, change });
}

static void on_ack_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_control_channel *channel =
		WH_CONTAINER_OF(timer, struct wh_control_channel, ack_timer);
	struct wh_control *control = channel->control;
	uint32_t timeout_ms = 0;
	uint64_t deadline_us = wh_ledger_deadline_us(&channel->ledger, &timeout_ms);

	if (deadline_us == WH_NEVER || wh_channel_find(control, channel->id) == NULL)
		return;
	/* The ack may have come. */
	if (wh_ledger_is_behind(&channel->ledger))
		deadline_us = WH_MAX(deadline_us, now_us + WH_SECOND_US);
	if (deadline_us > now_us) {
		wh_timer_set(&control->wheel, timer, deadline_us);
		return;
	}

	struct wh_error error = wh_error_of(
		WH_PRECONDITION_FAILED, WH_NO_METHOD,
		"delivery acknowledgement on channel %u timed out. Timeout value used: %u ms. "
		"This timeout value can be configured, see consumers doc guide to learn more",
		channel->number, timeout_ms);

	wh_control_log(control, "closing a channel of %s: %s", channel->connection->name,
		       error.text);
	wh_channel_fail(control, channel, &error);
}

void wh_channel_open(struct wh_control *control, struct wh_connection *connection, uint16_t number)
{
	struct wh_control_channel *channel = wh_heap_alloc(control->heap, sizeof(*channel));
	wh_id id = wh_control_new_id(control, wh_id_core(connection->id));

	*channel = (struct wh_control_channel){
		.connection = connection,
		.control = control,
		.id = id,
		.number = number,
		.prefetch = { connection->id, id },
		.consumers_by_tag.secret = control->settings.secret,
	};
	wh_timer_init(&channel->ack_timer, on_ack_timer);
	wh_list_init(&channel->consumers);
	wh_chore_init(&channel->chore);
	wh_list_append(&connection->channels, &channel->connection_link);
	wh_registry_add(&control->channels, &channel->registry_link);
	wh_idmap_put(&connection->channels_by_number, control->heap, number, channel);
	wh_idmap_put(&control->channels_by_id, control->heap, id, channel);
	if (connection->is_counted)
		connection->user->channel_count++;
	wh_channel_tell_conn(control, channel, WH_CHANNEL_OPENED, wh_text(""));
}

struct wh_control_channel *wh_channel_find(const struct wh_control *control, wh_id id)
{
	struct wh_control_channel *channel = wh_idmap_get(&control->channels_by_id, id);

	return channel != NULL && !channel->failed &&
			       channel->connection->state == WH_CONNECTION_RUNNING
		       ? channel
		       : NULL;
}

static void refuse_ack(struct wh_control *control, struct wh_control_channel *channel,
		       enum wh_method_id method, uint64_t tag)
{
	/* Its tag was good when it was sent, and the publishes after it still count. */
	if (channel->connection->is_released)
		return;

	struct wh_error error =
		wh_error_of(WH_PRECONDITION_FAILED, method, "unknown delivery tag %" PRIu64, tag);

	wh_window_clear(&channel->ledger.postponed, control->heap);
	wh_channel_fail(control, channel, &error);
}

static bool has_consumers_due(const struct wh_control_channel *channel)
{
	return channel->consumer_count > 0 && (channel->is_released || channel->reviews_left > 0);
}

/* One that is reviewed goes to the back, so that others may come and go meanwhile. */
static void attend_to_consumer(struct wh_control *control, struct wh_control_channel *channel)
{
	struct wh_subscription *first =
		WH_LIST_FIRST(&channel->consumers, struct wh_subscription, channel_link);

	if (channel->is_released) {
		wh_subscription_remove(control, first);
		return;
	}
	channel->reviews_left--;
	wh_list_append(&channel->consumers, wh_list_pop(&channel->consumers));
	wh_subscription_set_prefetch(control, first,
				     channel->changes_consumers ? channel->consumer_prefetch
								: first->own_prefetch);
}

/* Returns false if nothing was left to do. */
static bool work(struct wh_control *control, struct wh_control_channel *channel)
{
	struct wh_msg_ack refused;

	if (wh_ledger_is_behind(&channel->ledger)) {
		if (!wh_ledger_step(&channel->ledger, control->ipc, &refused))
			refuse_ack(control, channel, refused.method, refused.first_tag);
		return true;
	}
	if (!has_consumers_due(channel)) {
		channel->reviews_left = 0;
		return false;
	}
	attend_to_consumer(control, channel);
	return true;
}

static void end_chore(struct wh_control *control, struct wh_control_channel *channel)
{
	if (!wh_chore_is_running(&channel->chore))
		return;
	wh_chore_end(&channel->chore);
	wh_connection_on_chore_ended(control, channel->connection);
}

static void step(struct wh_control *control, struct wh_chore *chore)
{
	struct wh_control_channel *channel =
		WH_CONTAINER_OF(chore, struct wh_control_channel, chore);

	if (!work(control, channel))
		end_chore(control, channel);
}

static void start_chore(struct wh_control *control, struct wh_control_channel *channel)
{
	channel->connection->busy_channels += !wh_chore_is_running(&channel->chore);
	wh_chore_start(control, &channel->chore, step);
}

void wh_channel_proceed(struct wh_control *control, struct wh_control_channel *channel)
{
	for (unsigned steps = 0; steps < WH_STEPS_PER_POLL; steps++) {
		if (!work(control, channel))
			return;
	}
	start_chore(control, channel);
}

/* The shards know what is unsettled, also what has not reached the ledger, and put it all back. */
void wh_channel_release(struct wh_control *control, struct wh_control_channel *channel)
{
	wh_ledger_catch_up(&channel->ledger, control->ipc);
	WH_FOR_EACH_BIT(shard, channel->shards)
		WH_SEND(control->ipc, shard, WH_MSG_RELEASE,
			(struct wh_msg_release){ channel->connection->id, channel->id });
	channel->shards = 0;
	channel->is_released = true;
	wh_ledger_clear(&channel->ledger, control->heap);
	for (unsigned steps = 0; steps < WH_STEPS_PER_POLL && has_consumers_due(channel); steps++)
		attend_to_consumer(control, channel);
	if (has_consumers_due(channel))
		start_chore(control, channel);
}

void wh_channel_fail(struct wh_control *control, struct wh_control_channel *channel,
		     const struct wh_error *error)
{
	if (!wh_error_spares_connection(error)) {
		wh_connection_fail(control, channel->connection, error);
		return;
	}
	if (channel->failed)
		return;
	channel->failed = true;
	wh_channel_release(control, channel);
	wh_channel_tell_conn(control, channel, WH_CHANNEL_FAILED, wh_text(""));
	wh_connection_send_close(control, channel->connection, channel->number, error);
}

void wh_channel_close(struct wh_control *control, struct wh_control_channel *channel)
{
	wh_channel_tell_conn(control, channel, WH_CHANNEL_CLOSED, wh_text(""));
	wh_channel_destroy(control, channel);
}

void wh_channel_destroy(struct wh_control *control, struct wh_control_channel *channel)
{
	wh_ledger_clear(&channel->ledger, control->heap);
	end_chore(control, channel);
	wh_timer_stop(&channel->ack_timer);
	if (channel->connection->is_counted)
		channel->connection->user->channel_count--;
	wh_list_remove(&channel->connection_link);
	wh_registry_remove(&control->channels, &channel->registry_link);
	wh_idmap_remove(&channel->connection->channels_by_number, control->heap, channel->number);
	wh_idmap_remove(&control->channels_by_id, control->heap, channel->id);
	wh_heap_free(control->heap, channel);
}

void wh_channel_on_tag_range(struct wh_control *control, const struct wh_msg_tag_range *msg)
{
	struct wh_control_channel *channel = wh_channel_find(control, msg->channel);

	if (channel == NULL)
		return;

	struct wh_timer *timer = &channel->ack_timer;
	uint64_t deadline_us = wh_run_deadline_us(msg->delivered_us, msg->timeout_ms);

	wh_ledger_add(&channel->ledger, control->heap, msg);
	if (deadline_us < (wh_timer_running(timer) ? timer->deadline_us : WH_NEVER))
		wh_timer_set(&control->wheel, timer, deadline_us);
}

void wh_channel_on_ack(struct wh_control *control, const struct wh_msg_ack *msg)
{
	struct wh_control_channel *channel = wh_channel_find(control, msg->channel);
	uint64_t unknown_tag;

	if (channel == NULL)
		return;
	if (!wh_ledger_postpone(&channel->ledger, control->heap, msg)) {
		if (!wh_ledger_settle(&channel->ledger, control->ipc, msg, &unknown_tag))
			refuse_ack(control, channel, msg->method, unknown_tag);
		return;
	}
	start_chore(control, channel);
	while (wh_ledger_postponed_acks(&channel->ledger) > POSTPONED_ACKS_MAX)
		work(control, channel);
}

void wh_channel_on_prefetch_report(struct wh_control *control,
				   const struct wh_msg_prefetch_report *msg)
{
	unsigned shard = control->ipc->sender;
	struct wh_control_channel *channel = wh_channel_find(control, msg->channel);

	if (channel != NULL)
		wh_prefetch_on_slots(&channel->prefetch, control->ipc, msg, shard);
}
