#include "control/mgmt/queue_tools/explain.h"

#include <stdio.h>

#include "control/meta/limits.h"
#include "control/meta/queue.h"
#include "control/mgmt/format.h"
#include "control/mgmt/queue_tools/findings.h"

#define GREEDY_UNACKED_MIN 2
#define STUCK_MS 60000 /* a delivery this old may never be acknowledged */
#define NAMED_MAX 20   /* the most consumers that one finding names */

/* The active consumers that meet some condition. It owns their rows. Owner: its diagnosis. */
struct group {
	json_int_t count, held, oldest_ms;
	json_t *worst;
	json_t *named[NAMED_MAX];
};

/* A queue may have very many consumers, so only the rows of those that may be named are kept.
 * Owner: the calling thread. */
struct diagnosis {
	const json_t *queue, *vhost;
	const json_t *positions; /* of a stream; may be NULL */
	struct group greedy, idle, full, with_room, stalled, with_unacked;
	json_t *findings;
};

static struct wh_phrase describe_consumer(const json_t *consumer)
{
	struct wh_phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "'%s' (user %s at %s:%lld, channel %lld)",
		 wh_json_get_str(consumer, "consumer_tag"), wh_json_get_str(consumer, "user"),
		 wh_json_get_str(consumer, "peer_host"), wh_json_get_int(consumer, "peer_port"),
		 wh_json_get_int(consumer, "channel_number"));
	return phrase;
}

/* The group's worst consumer is the one with the highest value in `column`. */
static void group_add(struct group *group, json_t *consumer, const char *column)
{
	if (group->count < NAMED_MAX)
		group->named[group->count] = json_incref(consumer);
	if (group->count++ == 0 ||
	    wh_json_get_int(consumer, column) > wh_json_get_int(group->worst, column)) {
		json_decref(group->worst);
		group->worst = json_incref(consumer);
	}
	group->held += wh_json_get_int(consumer, "messages_unacknowledged");
	group->oldest_ms = WH_MAX(group->oldest_ms, wh_json_get_int(consumer, "oldest_ms"));
}

static void group_free(struct group *group)
{
	for (size_t at = 0; at < NAMED_MAX; at++)
		json_decref(group->named[at]);
	json_decref(group->worst);
}

/* Adds a finding. Takes ownership of the text. The group may be NULL. */
static void report(struct diagnosis *diagnosis, const char *id, const struct group *group,
		   json_t *text, const char *advice)
{
	json_t *named = json_array();

	for (json_int_t at = 0; group != NULL && at < WH_MIN(group->count, NAMED_MAX); at++)
		json_array_append_new(named,
				      json_pack("{sO sO}", "consumer_tag",
						json_object_get(group->named[at], "consumer_tag"),
						"channel_name",
						json_object_get(group->named[at], "channel_name")));
	wh_findings_add(diagnosis->findings, id, text, advice, named);
}

static bool is_stalled(const json_t *consumer)
{
	return wh_json_get_int(consumer, "stalled_ms") >= WH_EXPLAIN_THRESHOLD_MS;
}

static bool has_reached(const json_t *consumer, const char *held, const char *limit)
{
	return wh_json_get_int(consumer, limit) > 0 &&
	       wh_json_get_int(consumer, held) >= wh_json_get_int(consumer, limit);
}

static bool is_full(const json_t *consumer)
{
	return wh_json_get_bool(consumer, "ack_required") &&
	       (has_reached(consumer, "messages_unacknowledged", "prefetch_count") ||
		has_reached(consumer, "channel_unacknowledged", "global_prefetch_count"));
}

static bool is_idle(const json_t *consumer)
{
	return wh_json_get_int(consumer, "messages_unacknowledged") == 0 && !is_full(consumer) &&
	       !is_stalled(consumer);
}

static bool is_greedy(const json_t *consumer)
{
	return wh_json_get_int(consumer, "prefetch_count") == 0 &&
	       wh_json_get_int(consumer, "global_prefetch_count") == 0 &&
	       wh_json_get_int(consumer, "messages_unacknowledged") >= GREEDY_UNACKED_MIN &&
	       wh_json_get_int(consumer, "oldest_ms") >= WH_EXPLAIN_THRESHOLD_MS;
}

static bool has_backlog(const json_t *queue)
{
	return wh_json_get_int(queue, "messages_ready") > 0 &&
	       wh_json_get_int(queue, "oldest_ms") >= WH_EXPLAIN_THRESHOLD_MS;
}

static struct wh_phrase describe_backlog(const json_t *queue)
{
	struct wh_phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%.64s waiting, the oldest for %.64s",
		 wh_phrase_count(wh_json_get_int(queue, "messages_ready"), "message is",
				 "messages are")
			 .text,
		 wh_phrase_duration(wh_json_get_int(queue, "oldest_ms")).text);
	return phrase;
}

/* If the queue is meant to have no consumers, returns a sentence on its purpose. Otherwise NULL. */
static const char *delay_purpose(const json_t *queue)
{
	if (wh_bytes_start_with(wh_text(wh_json_get_str(queue, "name")),
				wh_text(WH_DELAY_QUEUE_PREFIX)))
		return " It keeps its exchange's delayed messages until they are due.";
	if (wh_json_get_int(queue, "consumers") == 0 &&
	    wh_lookup_setting(queue, "message-ttl") != NULL &&
	    wh_lookup_setting(queue, "dead-letter-exchange") != NULL)
		return " Its messages move on to a dead-letter exchange when they expire.";
	return NULL;
}

static void find_greedy(struct diagnosis *diagnosis)
{
	struct group greedy = diagnosis->greedy;
	json_int_t idle = diagnosis->idle.count;

	if (greedy.count == 0 || idle == 0 || has_backlog(diagnosis->queue))
		return;
	report(diagnosis, "hoarding", &greedy,
	       wh_json_format(
		       "Consumer %s has no prefetch limit and holds %lld of the queue's %lld "
		       "messages, the oldest for %s, while %s nothing to do.",
		       describe_consumer(greedy.worst).text,
		       wh_json_get_int(greedy.worst, "messages_unacknowledged"),
		       wh_json_get_int(diagnosis->queue, "messages"),
		       wh_phrase_duration(wh_json_get_int(greedy.worst, "oldest_ms")).text,
		       wh_phrase_count(idle, "other consumer has", "other consumers have").text),
	       "Have it call basic.qos with a small prefetch count before it consumes, or set "
	       "default-prefetch in a policy. What it holds already goes to the others only when "
	       "it requeues that, or its connection is closed.");
}

static void find_lost_auto_ack(struct diagnosis *diagnosis)
{
	json_int_t count = wh_json_get_int(diagnosis->queue, "unread_deliveries");
	json_int_t ago_ms = wh_json_get_int(diagnosis->queue, "unread_ago_ms");

	if (count == 0 || ago_ms >= (json_int_t)WH_EXPLAIN_RECENT_MS)
		return;
	report(diagnosis, "auto_ack_lost", NULL,
	       wh_json_format("The connection of an auto-ack consumer broke %s ago, after it had "
			      "been sent %s. The broker forgets such a message as it sends it, so "
			      "any that the consumer had not yet handled are lost.",
			      wh_phrase_duration(ago_ms).text,
			      wh_phrase_count(count, "message", "messages").text),
	       "If every message matters, consume with manual acknowledgements and a prefetch "
	       "count, and acknowledge each when its work is done.");
}

static void find_full_consumers(struct diagnosis *diagnosis)
{
	struct group full = diagnosis->full;

	if (!has_backlog(diagnosis->queue) || full.count == 0 || diagnosis->with_room.count > 0)
		return;
	report(diagnosis, "prefetch_full", &full,
	       wh_json_format("%s, because every active consumer is at its prefetch limit. %s %s. "
			      "The longest held, for %s, is with %s.",
			      describe_backlog(diagnosis->queue).text,
			      wh_phrase_count(full.count, "consumer holds", "consumers hold").text,
			      wh_phrase_count(full.held, "message", "messages").text,
			      wh_phrase_duration(full.oldest_ms).text,
			      describe_consumer(full.worst).text),
	       full.oldest_ms >= STUCK_MS
		       ? "Unless the work takes that long, a consumer is stuck or forgets to "
			 "acknowledge: list_unacked shows on which messages. Otherwise add "
			 "consumers."
		       : "If the consumers are busy, add more of them. If they mostly wait for the "
			 "network, raise their prefetch count.");
}

/* In a stream, `full` has only the consumers that are behind and have held a message for long. */
static void find_full_readers(struct diagnosis *diagnosis)
{
	struct group full = diagnosis->full;

	if (full.count == 0)
		return;
	report(diagnosis, "prefetch_full", &full,
	       wh_json_format(
		       "Consumer %s is %s behind, and at its prefetch limit. It has held a "
		       "message for %s.",
		       describe_consumer(full.worst).text,
		       wh_phrase_count(wh_json_get_int(full.worst, "lag"), "message", "messages")
			       .text,
		       wh_phrase_duration(full.oldest_ms).text),
	       "A stream sends more only as its consumer acknowledges. Unless the work takes that "
	       "long, the consumer is stuck or forgets to.");
}

static void find_stalled(struct diagnosis *diagnosis)
{
	struct group stalled = diagnosis->stalled;

	if (stalled.count == 0)
		return;
	report(diagnosis, "not_reading", &stalled,
	       wh_json_format(
		       "Consumer %s has stopped reading its socket: it has taken nothing for "
		       "%s, and deliveries are waiting to be sent to it.%s%s",
		       describe_consumer(stalled.worst).text,
		       wh_phrase_duration(wh_json_get_int(stalled.worst, "stalled_ms")).text,
		       stalled.count > 1 ? " The same goes for " : "",
		       stalled.count > 1
			       ? wh_phrase_count(stalled.count - 1, "other.", "others.").text
			       : ""),
	       "See whether its process is paused or cut off, or does long work on the thread that "
	       "reads. close_connection requeues what it has not acknowledged, and heartbeats let "
	       "the broker notice a dead client by itself.");
}

/* A queue that is drained with basic.get has no consumers either, so check the delivery rate. */
static void find_no_consumers(struct diagnosis *diagnosis)
{
	const json_t *queue = diagnosis->queue;

	if (wh_json_get_int(queue, "consumers") > 0 || !has_backlog(queue) ||
	    delay_purpose(queue) != NULL ||
	    json_number_value(json_object_get(queue, "deliver_rate")) > 0)
		return;
	report(diagnosis, "no_consumers", NULL,
	       wh_json_format("Nobody consumes from this queue. %s.", describe_backlog(queue).text),
	       "Start a consumer, or check the queue name and virtual host of the one that should "
	       "be here. If these are dead letters, peek shows them and move_messages replays "
	       "them. If nobody needs them, delete the queue, or give it a max-length or a "
	       "message-ttl.");
}

/* Nothing is reported for an empty queue, since the requeued message has then gone too. */
static void find_redelivery_loop(struct diagnosis *diagnosis)
{
	json_int_t count = wh_json_get_int(diagnosis->queue, "returns");
	json_int_t ago_ms = wh_json_get_int(diagnosis->queue, "returned_ago_ms");

	if (count == 0 || ago_ms >= (json_int_t)WH_EXPLAIN_RECENT_MS ||
	    wh_json_get_int(diagnosis->queue, "messages") == 0)
		return;
	report(diagnosis, "keeps_returning", NULL,
	       wh_json_format("A message keeps coming back: it has been requeued at least %lld "
			      "times, most recently %s ago. Consumers reject it, or die on it.",
			      count, wh_phrase_duration(ago_ms).text),
	       wh_json_get_int(diagnosis->queue, "delivery_limit") >= 0
		       ? "The queue's delivery limit will end that. To find the message, look for "
			 "the highest delivery_count in peek and list_unacked."
		       : "To find it, look for the highest delivery_count in peek and "
			 "list_unacked. A policy with a delivery-limit and a dead-letter-exchange "
			 "sets such messages aside, and delayed-retry-type spaces the attempts "
			 "out.");
}

static void find_isolation(struct diagnosis *diagnosis)
{
	json_int_t isolated = wh_json_get_int(diagnosis->queue, "suspects_isolated");

	if (isolated == 0 && !wh_json_get_bool(diagnosis->queue, "suspect_is_next"))
		return;
	report(diagnosis, "isolating", NULL,
	       wh_json_format("Workers have gone several times while they held the same messages. "
			      "To find the one that is to blame, those go out one to a connection, "
			      "and %s out now.",
			      wh_phrase_count(isolated, "is", "are").text),
	       "This ends by itself: the innocent are acknowledged, and the guilty one reaches the "
	       "delivery limit. peek and list_unacked show them, by their delivery_count.");
}

static void find_waiting_dead_letters(struct diagnosis *diagnosis)
{
	const json_t *queue = diagnosis->queue;
	json_int_t unrouted = wh_json_get_int(queue, "awaiting_route");
	json_int_t refused = wh_json_get_int(queue, "awaiting_target");

	if (wh_json_get_bool(queue, "lacks_room"))
		report(diagnosis, "no_room", NULL,
		       json_string("Messages are due to leave for an exchange, and wait because "
				   "the broker's memory or disk is used up. None is lost."),
		       "status shows which. Consume or purge the queues that they go to, which are "
		       "often what has filled it.");
	if (unrouted > 0)
		report(diagnosis, "no_route", NULL,
		       wh_json_format(
			       "%s for a queue that can take them.",
			       wh_phrase_count(unrouted, "message waits", "messages wait").text),
		       "Declare the dead-letter exchange, and bind a queue to it with their "
		       "routing key. A queue does not count if they have expired from it before, "
		       "or if they are larger than its max-length-bytes.");
	if (refused > 0)
		report(diagnosis, "target_full", NULL,
		       wh_json_format(
			       "%s to be sent again to a queue that is full.",
			       wh_phrase_count(refused, "message waits", "messages wait").text),
		       "Consume from the queues that they go to, or raise their length limits.");
}

static bool is_still(const json_t *queue, json_int_t duration_ms)
{
	return wh_json_get_int(queue, "messages") > 0 && !wh_lookup_is_stream(queue) &&
	       wh_json_get_int(queue, "still_ms") >= duration_ms;
}

/* The fallback, for a queue that makes no progress although nothing else was found. */
static void find_standstill(struct diagnosis *diagnosis)
{
	const json_t *queue = diagnosis->queue;
	json_int_t held = wh_json_get_int(queue, "messages_unacknowledged");
	struct group with_unacked = diagnosis->with_unacked;
	struct wh_phrase duration = wh_phrase_duration(wh_json_get_int(queue, "still_ms"));

	if (json_array_size(diagnosis->findings) > 0)
		return;
	if (held > 0 && is_still(queue, STUCK_MS))
		report(diagnosis, "not_acking", &with_unacked,
		       wh_json_format("%s delivered, and none has been acknowledged for %s.%s%s",
				      wh_phrase_count(held, "message is", "messages are").text,
				      duration.text,
				      with_unacked.count > 0 ? " The longest held is with " : "",
				      with_unacked.count > 0
					      ? describe_consumer(with_unacked.worst).text
					      : ""),
		       "Unless the work takes that long, a consumer is stuck or forgets to "
		       "acknowledge. list_unacked shows the messages, and close_connection takes "
		       "them back.");
	else if (has_backlog(queue) && is_still(queue, WH_EXPLAIN_THRESHOLD_MS) &&
		 diagnosis->with_room.count > 0)
		report(diagnosis, "not_delivering", NULL,
		       wh_json_format("%s, although a consumer has room.",
				      describe_backlog(queue).text),
		       "The broker is holding them back: they cannot be read from the disk, or the "
		       "queue has too much unacknowledged or delayed while memory is short. status "
		       "and the log say which.");
}

/* This runs after find_standstill, since blocked publishers do not explain a lack of progress. */
static void find_block_reason(struct diagnosis *diagnosis)
{
	const json_t *vhost = diagnosis->vhost, *limits = json_object_get(vhost, "limits");
	const char *reason = wh_json_get_str(vhost, "blocked");

	if (strcmp(reason, wh_block_reason_names[WH_BLOCKED_FOR_BYTES]) == 0)
		report(diagnosis, "over_max_bytes", NULL,
		       wh_json_format("Publishers are blocked: the queues of this virtual host "
				      "hold %lld bytes, and its max-bytes is %lld.",
				      wh_json_get_int(vhost, "queued_bytes"),
				      wh_json_get_int(limits, WH_MAX_BYTES)),
		       "Consume or purge its longest queues, which list_queues name message_bytes "
		       "shows, lower the retention of its streams, or raise the limit with "
		       "set_vhost_limits.");
	else if (strcmp(reason, wh_block_reason_names[WH_BLOCKED_FOR_RATE]) == 0)
		report(diagnosis, "over_max_publish_rate", NULL,
		       wh_json_format("Publishers are blocked in turns, to hold this virtual host "
				      "to its max-publish-rate of %lld messages a second.",
				      wh_json_get_int(limits, WH_MAX_PUBLISH_RATE)),
		       "Publish less, or raise the limit with set_vhost_limits.");
	else if (strcmp(reason, wh_block_reason_names[WH_BLOCKED_FOR_COPIES]) == 0)
		report(diagnosis, "too_few_copies", NULL,
		       json_string("Publishers are blocked, because the cluster has too few copies "
				   "to confirm a message."),
		       "cluster_status names the nodes that are absent. Start one of them, or "
		       "lower min_copies with set_min_copies.");
	else if (*reason != '\0')
		report(diagnosis, "blocked", NULL,
		       wh_json_format("This virtual host's publishers are blocked, because the "
				      "broker is %s.",
				      reason),
		       "status names the virtual hosts that use most. Consume or purge their "
		       "queues, lower the retention of their streams, or give the broker more "
		       "room.");
}

static struct wh_phrase headline_of(const struct diagnosis *diagnosis)
{
	json_int_t count = (json_int_t)json_array_size(diagnosis->findings);
	struct wh_phrase phrase = { "Nothing looks wrong with this queue." };

	if (count > 0)
		return wh_phrase_count(count, "thing about this queue needs a look.",
				       "things about this queue need a look.");
	if (is_still(diagnosis->queue, WH_EXPLAIN_THRESHOLD_MS))
		snprintf(phrase.text, sizeof(phrase.text),
			 "No consumer has finished a message of this queue for %.64s.",
			 wh_phrase_duration(wh_json_get_int(diagnosis->queue, "still_ms")).text);
	return phrase;
}

static json_t *summary_of(const struct diagnosis *diagnosis)
{
	const json_t *queue = diagnosis->queue;

	if (wh_lookup_is_stream(queue))
		return wh_json_format(
			"%s It is a stream with %s and %s. Its first offset is %lld, and its next "
			"%lld.",
			headline_of(diagnosis).text,
			wh_phrase_count(wh_json_get_int(queue, "consumers"), "consumer",
					"consumers")
				.text,
			wh_phrase_count(wh_json_get_int(queue, "messages"), "message", "messages")
				.text,
			wh_json_get_int(queue, "first_offset"),
			wh_json_get_int(queue, "next_offset"));
	return wh_json_format(
		"%s It has %s, with %lld ready, %lld unacknowledged and %lld delayed.%s",
		headline_of(diagnosis).text,
		wh_phrase_count(wh_json_get_int(queue, "consumers"), "consumer", "consumers").text,
		wh_json_get_int(queue, "messages_ready"),
		wh_json_get_int(queue, "messages_unacknowledged"),
		wh_json_get_int(queue, "messages_delayed"), delay_purpose(queue) ?: "");
}

static void classify(struct diagnosis *diagnosis, json_t *consumer)
{
	if (!wh_json_get_bool(consumer, "active"))
		return;
	if (is_greedy(consumer))
		group_add(&diagnosis->greedy, consumer, "messages_unacknowledged");
	if (is_idle(consumer))
		group_add(&diagnosis->idle, consumer, "delivered");
	if (!is_full(consumer))
		group_add(&diagnosis->with_room, consumer, "delivered");
	else if (!wh_lookup_is_stream(diagnosis->queue) ||
		 (wh_json_get_int(consumer, "lag") > 0 &&
		  wh_json_get_int(consumer, "oldest_ms") >= WH_EXPLAIN_THRESHOLD_MS))
		group_add(&diagnosis->full, consumer, "oldest_ms");
	if (is_stalled(consumer))
		group_add(&diagnosis->stalled, consumer, "stalled_ms");
	if (wh_json_get_int(consumer, "messages_unacknowledged") > 0)
		group_add(&diagnosis->with_unacked, consumer, "oldest_ms");
}

static void find_in_queue(struct diagnosis *diagnosis)
{
	find_lost_auto_ack(diagnosis);
	find_stalled(diagnosis);
	find_greedy(diagnosis);
	find_redelivery_loop(diagnosis);
	find_full_consumers(diagnosis);
	find_no_consumers(diagnosis);
	find_isolation(diagnosis);
	find_waiting_dead_letters(diagnosis);
	wh_find_stuck_key(diagnosis->findings, diagnosis->queue);
	find_standstill(diagnosis);
}

static void find_in_stream(struct diagnosis *diagnosis)
{
	find_stalled(diagnosis);
	find_full_readers(diagnosis);
	wh_find_in_stream(diagnosis->findings, diagnosis->queue, diagnosis->positions);
}

static json_t *report_all(struct diagnosis *diagnosis)
{
	struct group *groups[] = { &diagnosis->greedy,  &diagnosis->idle,
				   &diagnosis->full,    &diagnosis->with_room,
				   &diagnosis->stalled, &diagnosis->with_unacked };

	diagnosis->findings = json_array();
	(wh_lookup_is_stream(diagnosis->queue) ? find_in_stream : find_in_queue)(diagnosis);
	wh_find_evicted_ids(diagnosis->findings, diagnosis->queue);
	find_block_reason(diagnosis);
	for (size_t at = 0; at < WH_COUNT_OF(groups); at++)
		group_free(groups[at]);
	return json_pack("{sO so so}", "queue", json_object_get(diagnosis->queue, "name"),
			 "summary", summary_of(diagnosis), "findings", diagnosis->findings);
}

json_t *wh_explain_rows(const json_t *queue, const json_t *consumers, const json_t *vhost)
{
	struct diagnosis diagnosis = { queue, vhost };

	for (size_t at = 0; at < json_array_size(consumers); at++)
		classify(&diagnosis, json_array_get(consumers, at));
	return report_all(&diagnosis);
}

/* Returns NULL if the result has failed. */
static json_t *diagnose(struct diagnosis *diagnosis, struct wh_queue_address queue,
			struct wh_result *result)
{
	*result = wh_mgmt_rpc_call(queue.rpc, json_pack("{ss sO sO}", "command", "list_consumers",
							"vhost", queue.vhost, "queue", queue.name));
	if (!wh_result_ok(result))
		return NULL;
	WH_FOR_EACH_ROW(values, result) {
		json_t *consumer = wh_result_row_json(result, values);

		json_object_del(consumer, "arguments");
		classify(diagnosis, consumer);
		json_decref(consumer);
	}
	wh_result_free(result);

	json_t *explanation = report_all(diagnosis);

	if (explanation == NULL)
		wh_result_no_memory(result);
	return explanation;
}

/* Returns NULL for a queue, or if the listing fails. */
static json_t *list_positions(struct wh_queue_address queue, const json_t *row)
{
	if (!wh_lookup_is_stream(row))
		return NULL;

	struct wh_result result = wh_mgmt_rpc_call(
		queue.rpc, json_pack("{ss sO sO}", "command", "list_stream_positions", "vhost",
				     queue.vhost, "queue", queue.name));
	json_t *rows = wh_result_ok(&result) ? wh_result_json(&result) : NULL;

	wh_result_free(&result);
	return rows;
}

json_t *wh_explain(struct wh_queue_address queue, struct wh_result *result)
{
	json_t *row = wh_lookup_queue(queue, result);
	json_t *vhost = row != NULL ? wh_lookup_vhost(queue, result) : NULL;
	json_t *positions = list_positions(queue, row);
	json_t *explanation = vhost != NULL ? diagnose(&(struct diagnosis){ row, vhost, positions },
						       queue, result)
					    : NULL;

	json_decref(positions);
	json_decref(vhost);
	json_decref(row);
	return explanation;
}
