/* The findings of "explain" that depend on more time than a system test can wait. */
#include <criterion/criterion.h>

#include "control/mgmt/queue_tools/explain.h"
#include "dataplane/ipc/msg.h"

/* Explains the queue, with one consumer at its prefetch limit, and looks for the words. */
static bool explanation_has(json_t *queue, json_int_t held_ms, const char *words)
{
	json_t *consumers =
		json_pack("[{ss ss sb sb si si sI}]", "consumer_tag", "c", "channel_name", "n",
			  "active", true, "ack_required", true, "prefetch_count", 1,
			  "messages_unacknowledged", 1, "oldest_ms", held_ms);

	json_object_set_new(queue, "name", json_string("q"));

	json_t *explanation = wh_explain_rows(queue, consumers, NULL);
	char *text = json_dumps(explanation, 0);
	bool found = strstr(text, words) != NULL;

	free(text);
	json_decref(explanation);
	json_decref(consumers);
	json_decref(queue);
	return found;
}

static json_t *with_events(int ago_ms)
{
	return json_pack("{si si si si si}", "messages", 1, "unread_deliveries", 3, "unread_ago_ms",
			 ago_ms, "returns", 5, "returned_ago_ms", ago_ms);
}

Test(explain, old_events_are_not_reported)
{
	cr_assert(
		explanation_has(with_events(WH_EXPLAIN_RECENT_MS - 1), 0, "broke 14 minutes ago"));
	cr_assert(explanation_has(with_events(WH_EXPLAIN_RECENT_MS - 1), 0,
				  "most recently 14 minutes ago"));
	cr_assert(explanation_has(with_events(WH_EXPLAIN_RECENT_MS), 0, "\"findings\": []"));
}

static json_t *backlog(int oldest_ms)
{
	return json_pack("{si si si}", "consumers", 1, "messages_ready", 9, "oldest_ms", oldest_ms);
}

Test(explain, a_delivery_that_is_held_for_long_suggests_a_forgotten_ack)
{
	cr_assert(explanation_has(backlog(WH_EXPLAIN_THRESHOLD_MS - 1), 1000, "\"findings\": []"));
	cr_assert(explanation_has(backlog(WH_EXPLAIN_THRESHOLD_MS), 1000, "add more of them"));
	cr_assert(explanation_has(backlog(WH_EXPLAIN_THRESHOLD_MS), 7200000,
				  "forgets to acknowledge"));
	cr_assert(explanation_has(backlog(WH_EXPLAIN_THRESHOLD_MS), 7200000, "for 2 hours"));
}

static json_t *all_unacked(int still_ms)
{
	return json_pack("{si si si si}", "consumers", 1, "messages", 1, "messages_unacknowledged",
			 1, "still_ms", still_ms);
}

Test(explain, nothing_looks_wrong_only_while_messages_flow_or_there_are_none)
{
	cr_assert(explanation_has(all_unacked(WH_EXPLAIN_THRESHOLD_MS - 1), 0,
				  "Nothing looks wrong"));
	cr_assert(!explanation_has(all_unacked(WH_EXPLAIN_THRESHOLD_MS), 0, "Nothing looks wrong"));
	cr_assert(explanation_has(all_unacked(180000), 180000, "not_acking"));
	cr_assert(explanation_has(all_unacked(180000), 180000, "acknowledged for 3 minutes"));
	cr_assert(explanation_has(json_pack("{si}", "still_ms", 180000), 0, "Nothing looks wrong"));
}

Test(explain, a_backlog_that_an_idle_consumer_does_not_get_is_found)
{
	json_t *queue = json_pack("{ss si si si si si}", "name", "q", "consumers", 1, "messages", 9,
				  "messages_ready", 9, "oldest_ms", 5000, "still_ms", 5000);
	json_t *consumers = json_pack("[{sb sb}]", "active", true, "ack_required", true);
	json_t *explanation = wh_explain_rows(queue, consumers, NULL);
	const json_t *finding = json_array_get(json_object_get(explanation, "findings"), 0);

	cr_assert_str_eq(json_string_value(json_object_get(finding, "id")), "not_delivering");
	json_decref(explanation);
	json_decref(consumers);
	json_decref(queue);
}

Test(explain, a_blocked_virtual_host_is_a_finding_with_its_own_reason)
{
	static const char *const expected[] = {
		[WH_NOT_BLOCKED] = "\"findings\": []",
		[WH_BLOCKED_FOR_MEMORY] = "the broker is low on memory",
		[WH_BLOCKED_FOR_DISK] = "the broker is low on disk",
		[WH_BLOCKED_FOR_BYTES] = "hold 1200 bytes, and its max-bytes is 1000",
		[WH_BLOCKED_FOR_RATE] = "max-publish-rate of 50 ",
		[WH_BLOCKED_FOR_COPIES] = "the cluster has too few copies",
	};
	json_t *queue = json_pack("{ss}", "name", "q");

	for (size_t at = 0; at < WH_COUNT_OF(expected); at++) {
		json_t *vhost = json_pack("{ss si s{si si}}", "blocked", wh_block_reason_names[at],
					  "queued_bytes", 1200, "limits", "max-bytes", 1000,
					  "max-publish-rate", 50);
		json_t *explanation = wh_explain_rows(queue, NULL, vhost);
		char *text = json_dumps(explanation, 0);

		cr_expect(strstr(text, expected[at]) != NULL, "%s", text);
		free(text);
		json_decref(explanation);
		json_decref(vhost);
	}
	json_decref(queue);
}
