#include "control/mgmt/queue_tools/explain.h"

#include <stdio.h>

#include "control/meta/limits.h"
#include "control/meta/queue.h"
#include "control/mgmt/wording.h"

#define HOARD_MIN 2
#define FORGOTTEN_MS 60000 /* a delivery held for so long may never be acknowledged */
#define NAMED_MAX 20       /* consumers in one finding */

/* The active consumers that something is true of. It owns their rows. Owner: its inquiry. */
struct group {
	json_int_t count, held, oldest_ms;
	json_t *worst;
	json_t *named[NAMED_MAX];
};

/* A queue may have very many consumers, so only the rows of those that may be named are kept.
 * Owner: the caller of conclude. */
struct inquiry {
	const json_t *queue, *vhost;
	struct group hoarders, idle, full, with_room, stalled, holders;
	json_t *findings;
};

static struct wh_phrase who(const json_t *consumer)
{
	struct wh_phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "'%s' (user %s at %s:%lld, channel %lld)",
		 wh_row_text(consumer, "consumer_tag"), wh_row_text(consumer, "user"),
		 wh_row_text(consumer, "peer_host"), wh_row_number(consumer, "peer_port"),
		 wh_row_number(consumer, "channel_number"));
	return phrase;
}

/* The worst is the one with the most in that column. */
static void join(struct group *group, json_t *consumer, const char *column)
{
	if (group->count < NAMED_MAX)
		group->named[group->count] = json_incref(consumer);
	if (group->count++ == 0 ||
	    wh_row_number(consumer, column) > wh_row_number(group->worst, column)) {
		json_decref(group->worst);
		group->worst = json_incref(consumer);
	}
	group->held += wh_row_number(consumer, "messages_unacknowledged");
	group->oldest_ms = WH_MAX(group->oldest_ms, wh_row_number(consumer, "oldest_ms"));
}

static void disband(struct group *group)
{
	for (size_t at = 0; at < NAMED_MAX; at++)
		json_decref(group->named[at]);
	json_decref(group->worst);
}

/* Takes the text. The group may be NULL. */
static void report(struct inquiry *inquiry, const char *id, const struct group *group, json_t *text,
		   const char *advice)
{
	json_t *named = json_array();

	for (json_int_t at = 0; group != NULL && at < WH_MIN(group->count, NAMED_MAX); at++)
		json_array_append_new(named,
				      json_pack("{sO sO}", "consumer_tag",
						json_object_get(group->named[at], "consumer_tag"),
						"channel_name",
						json_object_get(group->named[at], "channel_name")));
	json_array_append_new(inquiry->findings, json_pack("{ss so ss so}", "id", id, "text", text,
							   "advice", advice, "consumers", named));
}

static bool is_stalled(const json_t *consumer)
{
	return wh_row_number(consumer, "stalled_ms") >= WH_EXPLAIN_PATIENCE_MS;
}

static bool has_reached(const json_t *consumer, const char *held, const char *limit)
{
	return wh_row_number(consumer, limit) > 0 &&
	       wh_row_number(consumer, held) >= wh_row_number(consumer, limit);
}

static bool is_full(const json_t *consumer)
{
	return wh_row_flag(consumer, "ack_required") &&
	       (has_reached(consumer, "messages_unacknowledged", "prefetch_count") ||
		has_reached(consumer, "channel_unacknowledged", "global_prefetch_count"));
}

static bool has_room(const json_t *consumer)
{
	return !is_full(consumer);
}

static bool is_idle(const json_t *consumer)
{
	return wh_row_number(consumer, "messages_unacknowledged") == 0 && has_room(consumer) &&
	       !is_stalled(consumer);
}

static bool hoards(const json_t *consumer)
{
	return wh_row_number(consumer, "prefetch_count") == 0 &&
	       wh_row_number(consumer, "global_prefetch_count") == 0 &&
	       wh_row_number(consumer, "messages_unacknowledged") >= HOARD_MIN &&
	       wh_row_number(consumer, "oldest_ms") >= WH_EXPLAIN_PATIENCE_MS;
}

static bool has_backlog(const json_t *queue)
{
	return wh_row_number(queue, "messages_ready") > 0 &&
	       wh_row_number(queue, "oldest_ms") >= WH_EXPLAIN_PATIENCE_MS;
}

static struct wh_phrase backlog(const json_t *queue)
{
	struct wh_phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%.64s waiting, the oldest for %.64s",
		 wh_counted(wh_row_number(queue, "messages_ready"), "message is", "messages are")
			 .text,
		 wh_duration(wh_row_number(queue, "oldest_ms")).text);
	return phrase;
}

/* What a queue is for, if that is to have no consumers. */
static const char *waiting_room(const json_t *queue)
{
	if (wh_bytes_start_with(wh_text(wh_row_text(queue, "name")), wh_text(WH_HOLDER_PREFIX)))
		return " It keeps its exchange's delayed messages until they are due.";
	if (wh_row_number(queue, "consumers") == 0 &&
	    wh_lookup_setting(queue, "message-ttl") != NULL &&
	    wh_lookup_setting(queue, "dead-letter-exchange") != NULL)
		return " Its messages move on to a dead-letter exchange when they expire.";
	return NULL;
}

static void find_hoarding(struct inquiry *inquiry)
{
	struct group hoarders = inquiry->hoarders;
	json_int_t idle = inquiry->idle.count;

	if (hoarders.count == 0 || idle == 0 || has_backlog(inquiry->queue))
		return;
	report(inquiry, "hoarding", &hoarders,
	       wh_json_format(
		       "Consumer %s has no prefetch limit and holds %lld of the queue's %lld "
		       "messages, the oldest for %s, while %s nothing to do.",
		       who(hoarders.worst).text,
		       wh_row_number(hoarders.worst, "messages_unacknowledged"),
		       wh_row_number(inquiry->queue, "messages"),
		       wh_duration(wh_row_number(hoarders.worst, "oldest_ms")).text,
		       wh_counted(idle, "other consumer has", "other consumers have").text),
	       "Have it call basic.qos with a small prefetch count before it consumes, or set "
	       "default-prefetch in a policy. What it holds already goes to the others only when "
	       "it requeues that, or its connection is closed.");
}

static void find_lost_auto_ack(struct inquiry *inquiry)
{
	json_int_t count = wh_row_number(inquiry->queue, "unread_deliveries");
	json_int_t ago_ms = wh_row_number(inquiry->queue, "unread_ago_ms");

	if (count == 0 || ago_ms >= (json_int_t)WH_EXPLAIN_MEMORY_MS)
		return;
	report(inquiry, "auto_ack_lost", NULL,
	       wh_json_format("The connection of an auto-ack consumer broke %s ago, after it had "
			      "been sent %s. The broker forgets such a message as it sends it, so "
			      "any that the consumer had not yet handled are lost.",
			      wh_duration(ago_ms).text,
			      wh_counted(count, "message", "messages").text),
	       "If every message matters, consume with manual acknowledgements and a prefetch "
	       "count, and acknowledge each when its work is done.");
}

static void find_full_consumers(struct inquiry *inquiry)
{
	struct group full = inquiry->full;

	if (!has_backlog(inquiry->queue) || full.count == 0 || inquiry->with_room.count > 0)
		return;
	report(inquiry, "prefetch_full", &full,
	       wh_json_format("%s, because every active consumer is at its prefetch limit. %s %s. "
			      "The longest held, for %s, "
			      "is with %s.",
			      backlog(inquiry->queue).text,
			      wh_counted(full.count, "consumer holds", "consumers hold").text,
			      wh_counted(full.held, "message", "messages").text,
			      wh_duration(full.oldest_ms).text, who(full.worst).text),
	       full.oldest_ms >= FORGOTTEN_MS
		       ? "Unless the work takes that long, a consumer is stuck or forgets to "
			 "acknowledge: list_unacked shows on which messages. Otherwise add "
			 "consumers."
		       : "If the consumers are busy, add more of them. If they mostly wait for the "
			 "network, raise their prefetch count.");
}

static void find_stalled(struct inquiry *inquiry)
{
	struct group stalled = inquiry->stalled;

	if (stalled.count == 0)
		return;
	report(inquiry, "not_reading", &stalled,
	       wh_json_format(
		       "Consumer %s has stopped reading its socket: it has taken nothing for "
		       "%s, and deliveries are waiting to be sent to it.%s%s",
		       who(stalled.worst).text,
		       wh_duration(wh_row_number(stalled.worst, "stalled_ms")).text,
		       stalled.count > 1 ? " The same goes for " : "",
		       stalled.count > 1 ? wh_counted(stalled.count - 1, "other.", "others.").text
					 : ""),
	       "See whether its process is paused or cut off, or does long work on the thread that "
	       "reads. close_connection requeues what it has not acknowledged, and heartbeats let "
	       "the broker notice a dead client by itself.");
}

/* A queue that is emptied with basic.get has no consumers either. */
static void find_no_consumers(struct inquiry *inquiry)
{
	const json_t *queue = inquiry->queue;

	if (wh_row_number(queue, "consumers") > 0 || !has_backlog(queue) ||
	    waiting_room(queue) != NULL ||
	    json_number_value(json_object_get(queue, "deliver_rate")) > 0)
		return;
	report(inquiry, "no_consumers", NULL,
	       wh_json_format("Nobody consumes from this queue. %s.", backlog(queue).text),
	       "Start a consumer, or check the queue name and virtual host of the one that should "
	       "be here. If these are dead letters, peek shows them and move_messages replays "
	       "them. If nobody needs them, delete the queue, or give it a max-length or a "
	       "message-ttl.");
}

/* Once the queue is empty, that message has gone too. */
static void find_returning(struct inquiry *inquiry)
{
	json_int_t count = wh_row_number(inquiry->queue, "returns");
	json_int_t ago_ms = wh_row_number(inquiry->queue, "returned_ago_ms");

	if (count == 0 || ago_ms >= (json_int_t)WH_EXPLAIN_MEMORY_MS ||
	    wh_row_number(inquiry->queue, "messages") == 0)
		return;
	report(inquiry, "keeps_returning", NULL,
	       wh_json_format("A message keeps coming back: it has been requeued at least %lld "
			      "times, most recently %s ago. Consumers reject it, or die on it.",
			      count, wh_duration(ago_ms).text),
	       wh_row_number(inquiry->queue, "delivery_limit") >= 0
		       ? "The queue's delivery limit will end that. To find the message, look for "
			 "the highest delivery_count in peek and list_unacked."
		       : "To find it, look for the highest delivery_count in peek and "
			 "list_unacked. A policy with a delivery-limit and a dead-letter-exchange "
			 "sets such messages aside, and delayed-retry-type spaces the attempts "
			 "out.");
}

static void find_isolation(struct inquiry *inquiry)
{
	json_int_t isolated = wh_row_number(inquiry->queue, "suspects_isolated");

	if (isolated == 0 && !wh_row_flag(inquiry->queue, "suspect_is_next"))
		return;
	report(inquiry, "isolating", NULL,
	       wh_json_format("Workers have gone several times while they held the same messages. "
			      "To find the one that is to blame, those go out one to a connection, "
			      "and %s out now.",
			      wh_counted(isolated, "is", "are").text),
	       "This ends by itself: the innocent are acknowledged, and the guilty one reaches the "
	       "delivery limit. peek and list_unacked show them, by their delivery_count.");
}

static void find_waiting_letters(struct inquiry *inquiry)
{
	const json_t *queue = inquiry->queue;
	json_int_t unrouted = wh_row_number(queue, "awaiting_route");
	json_int_t refused = wh_row_number(queue, "awaiting_target");

	if (wh_row_flag(queue, "lacks_room"))
		report(inquiry, "no_room", NULL,
		       json_string("Messages are due to leave for an exchange, and wait because "
				   "the broker's memory or disk is used up. None is lost."),
		       "status shows which. Consume or purge the queues that they go to, which are "
		       "often what has filled it.");
	if (unrouted > 0)
		report(inquiry, "no_route", NULL,
		       wh_json_format("%s for a queue that can take them.",
				      wh_counted(unrouted, "message waits", "messages wait").text),
		       "Declare the dead-letter exchange, and bind a queue to it with their "
		       "routing "
		       "key. A queue does not count if they have expired from it before, or if "
		       "they "
		       "are larger than its max-length-bytes.");
	if (refused > 0)
		report(inquiry, "target_full", NULL,
		       wh_json_format("%s to be sent again to a queue that is full.",
				      wh_counted(refused, "message waits", "messages wait").text),
		       "Consume from the queues that they go to, or raise their length limits.");
}

static bool holds_any(const json_t *consumer)
{
	return wh_row_number(consumer, "messages_unacknowledged") > 0;
}

static bool is_still(const json_t *queue, json_int_t duration_ms)
{
	return wh_row_number(queue, "messages") > 0 &&
	       wh_row_number(queue, "still_ms") >= duration_ms;
}

/* The last resort, for a queue that stands still although nothing else was found. */
static void find_standstill(struct inquiry *inquiry)
{
	const json_t *queue = inquiry->queue;
	json_int_t held = wh_row_number(queue, "messages_unacknowledged");
	struct group holders = inquiry->holders;
	struct wh_phrase duration = wh_duration(wh_row_number(queue, "still_ms"));

	if (json_array_size(inquiry->findings) > 0)
		return;
	if (held > 0 && is_still(queue, FORGOTTEN_MS))
		report(inquiry, "not_acking", &holders,
		       wh_json_format("%s delivered, and none has been acknowledged for %s.%s%s",
				      wh_counted(held, "message is", "messages are").text,
				      duration.text,
				      holders.count > 0 ? " The longest held is with " : "",
				      holders.count > 0 ? who(holders.worst).text : ""),
		       "Unless the work takes that long, a consumer is stuck or forgets to "
		       "acknowledge. list_unacked shows the messages, and close_connection takes "
		       "them back.");
	else if (has_backlog(queue) && is_still(queue, WH_EXPLAIN_PATIENCE_MS) &&
		 inquiry->with_room.count > 0)
		report(inquiry, "not_delivering", NULL,
		       wh_json_format("%s, although a consumer has room.", backlog(queue).text),
		       "The broker is holding them back: they cannot be read from the disk, or the "
		       "queue has too much unacknowledged or delayed while memory is short. status "
		       "and the log say which.");
}

/* It comes last, since it does not explain why a queue stands still. */
static void find_block_reason(struct inquiry *inquiry)
{
	const json_t *vhost = inquiry->vhost, *limits = json_object_get(vhost, "limits");
	const char *reason = wh_row_text(vhost, "blocked");

	if (strcmp(reason, wh_block_reason_names[WH_BLOCKED_FOR_BYTES]) == 0)
		report(inquiry, "over_max_bytes", NULL,
		       wh_json_format("Publishers are blocked: the queues of this virtual host "
				      "hold %lld bytes, and its max-bytes is %lld.",
				      wh_row_number(vhost, "queued_bytes"),
				      wh_row_number(limits, WH_MAX_BYTES)),
		       "Consume or purge its longest queues, which list_queues name message_bytes "
		       "shows, or raise the limit with set_vhost_limits.");
	else if (strcmp(reason, wh_block_reason_names[WH_BLOCKED_FOR_RATE]) == 0)
		report(inquiry, "over_max_publish_rate", NULL,
		       wh_json_format("Publishers are blocked in turns, to hold this virtual host "
				      "to its max-publish-rate of %lld messages a second.",
				      wh_row_number(limits, WH_MAX_PUBLISH_RATE)),
		       "Publish less, or raise the limit with set_vhost_limits.");
	else if (*reason != '\0')
		report(inquiry, "blocked", NULL,
		       wh_json_format("This virtual host's publishers are blocked, because the "
				      "broker is %s.",
				      reason),
		       "status names the virtual hosts that use most. Consume or purge their "
		       "queues, or give the broker more room.");
}

static struct wh_phrase verdict_of(const struct inquiry *inquiry)
{
	json_int_t count = (json_int_t)json_array_size(inquiry->findings);
	struct wh_phrase phrase = { "Nothing looks wrong with this queue." };

	if (count > 0)
		return wh_counted(count, "thing about this queue needs a look.",
				  "things about this queue need a look.");
	if (is_still(inquiry->queue, WH_EXPLAIN_PATIENCE_MS))
		snprintf(phrase.text, sizeof(phrase.text),
			 "No consumer has finished a message of this queue for %.64s.",
			 wh_duration(wh_row_number(inquiry->queue, "still_ms")).text);
	return phrase;
}

static json_t *summary_of(const struct inquiry *inquiry)
{
	const json_t *queue = inquiry->queue;

	return wh_json_format(
		"%s It has %s, with %lld ready, %lld unacknowledged and %lld delayed.%s",
		verdict_of(inquiry).text,
		wh_counted(wh_row_number(queue, "consumers"), "consumer", "consumers").text,
		wh_row_number(queue, "messages_ready"),
		wh_row_number(queue, "messages_unacknowledged"),
		wh_row_number(queue, "messages_delayed"), waiting_room(queue) ?: "");
}

static void sort_in(struct inquiry *inquiry, json_t *consumer)
{
	if (!wh_row_flag(consumer, "active"))
		return;
	if (hoards(consumer))
		join(&inquiry->hoarders, consumer, "messages_unacknowledged");
	if (is_idle(consumer))
		join(&inquiry->idle, consumer, "delivered");
	if (has_room(consumer))
		join(&inquiry->with_room, consumer, "delivered");
	else
		join(&inquiry->full, consumer, "oldest_ms");
	if (is_stalled(consumer))
		join(&inquiry->stalled, consumer, "stalled_ms");
	if (holds_any(consumer))
		join(&inquiry->holders, consumer, "oldest_ms");
}

static json_t *conclude(struct inquiry *inquiry)
{
	struct group *groups[] = { &inquiry->hoarders,  &inquiry->idle,    &inquiry->full,
				   &inquiry->with_room, &inquiry->stalled, &inquiry->holders };

	inquiry->findings = json_array();
	find_lost_auto_ack(inquiry);
	find_stalled(inquiry);
	find_hoarding(inquiry);
	find_returning(inquiry);
	find_full_consumers(inquiry);
	find_no_consumers(inquiry);
	find_isolation(inquiry);
	find_waiting_letters(inquiry);
	find_standstill(inquiry);
	find_block_reason(inquiry);
	for (size_t at = 0; at < WH_COUNT_OF(groups); at++)
		disband(groups[at]);
	return json_pack("{sO so so}", "queue", json_object_get(inquiry->queue, "name"), "summary",
			 summary_of(inquiry), "findings", inquiry->findings);
}

json_t *wh_explain_rows(const json_t *queue, const json_t *consumers, const json_t *vhost)
{
	struct inquiry inquiry = { queue, vhost };

	for (size_t at = 0; at < json_array_size(consumers); at++)
		sort_in(&inquiry, json_array_get(consumers, at));
	return conclude(&inquiry);
}

/* NULL if the result is bad. */
static json_t *inquire(struct inquiry *inquiry, struct wh_queue_address queue,
		       struct wh_result *result)
{
	struct wh_value values[WH_COLUMNS_MAX];

	*result = wh_desk_call(queue.desk, json_pack("{ss sO sO}", "command", "list_consumers",
						     "vhost", queue.vhost, "queue", queue.name));
	if (!wh_result_is_good(result))
		return NULL;
	for (struct wh_reader rows = wh_result_rows(result);
	     wh_result_next(result, &rows, values);) {
		json_t *consumer = wh_result_row_json(result, values);

		json_object_del(consumer, "arguments");
		sort_in(inquiry, consumer);
		json_decref(consumer);
	}
	wh_result_free(result);

	json_t *explanation = conclude(inquiry);

	if (explanation == NULL)
		wh_result_lack_room(result);
	return explanation;
}

json_t *wh_explain(struct wh_queue_address queue, struct wh_result *result)
{
	json_t *row = wh_lookup_queue(queue, result);
	json_t *vhost = row != NULL ? wh_lookup_vhost(queue, result) : NULL;
	json_t *explanation =
		vhost != NULL ? inquire(&(struct inquiry){ row, vhost }, queue, result) : NULL;

	json_decref(vhost);
	json_decref(row);
	return explanation;
}
