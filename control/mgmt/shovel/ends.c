#include "control/mgmt/shovel/ends.h"

#include "control/meta/limits.h"
#include "control/meta/record.h"
#include "control/mgmt/lookup.h"
#include "control/mgmt/shovel/rewrite.h"
#include "dataplane/amqp/reply.h"

static bool call_with(struct wh_link *link, struct wh_method method, const json_t *arguments)
{
	uint8_t table[WH_META_RECORD_BYTES_MAX];
	struct wh_writer writer = wh_writer_of(table, sizeof(table));

	wh_json_to_table(&writer, arguments);
	method.arguments = wh_written(&writer);
	return wh_link_call(link, method);
}

/* The broker exempts a direct connection without a user from max-queues, for the sake of imports.
 * But a tenant may define shovels. */
static bool may_add_queue(struct wh_link *link, const struct wh_uri *uri)
{
	if (!link->is_direct)
		return true;

	struct wh_mgmt_rpc *rpc = link->context->rpc;
	struct wh_result result = { WH_DONE };
	json_t *name = wh_json_text(wh_text(uri->vhost));
	json_t *vhost = wh_lookup_vhost((struct wh_queue_address){ rpc, name }, &result);
	const json_t *limit = json_object_get(json_object_get(vhost, "limits"), WH_MAX_QUEUES);

	if (json_is_integer(limit) && json_integer_value(limit) >= 0) {
		result = wh_mgmt_rpc_call(rpc, json_pack("{ss sO s[s]}", "command", "list_queues",
							 "vhost", name, "columns", "durable"));
		if (wh_result_ok(&result) &&
		    (json_int_t)result.row_count >= json_integer_value(limit))
			wh_result_fail(&result, WH_REFUSED, "queue limit in vhost '%s' is reached",
				       uri->vhost);
		wh_result_free(&result);
	}
	json_decref(vhost);
	json_decref(name);
	if (wh_result_ok(&result))
		return true;
	link->failure[0] = '\0'; /* that the queue is missing says less */
	return wh_link_fail(link, "%s", result.text);
}

/* A queue that exists is taken as it is, whatever its arguments. */
static bool ensure_queue(struct wh_link *link, const struct wh_uri *uri,
			 const struct wh_shovel_end *end)
{
	if (wh_link_call(link, (struct wh_method){ WH_QUEUE_DECLARE, .queue = end->queue,
						   .passive = true }))
		return true;
	return link->reply_code == WH_NOT_FOUND && !end->is_predeclared &&
	       may_add_queue(link, uri) &&
	       call_with(
		       link,
		       (struct wh_method){ WH_QUEUE_DECLARE, .queue = end->queue, .durable = true },
		       end->queue_args);
}

static bool consume(struct wh_link *link, const struct wh_shovel_definition *definition,
		    const struct wh_source_position *position)
{
	int64_t prefetch = definition->prefetch;

	if (position->remaining > 0)
		prefetch = WH_MIN(prefetch, position->remaining);
	if (!wh_link_call(link,
			  (struct wh_method){ WH_BASIC_QOS, .prefetch_count = (uint16_t)prefetch }))
		return false;

	json_t *arguments = json_object();

	json_object_update(arguments, (json_t *)definition->consumer_args);
	if (position->next_offset >= 0 && json_object_get(arguments, WH_STREAM_OFFSET_HEADER))
		json_object_set_new(arguments, WH_STREAM_OFFSET_HEADER,
				    json_integer(position->next_offset));

	bool ok = call_with(link,
			    (struct wh_method){ WH_BASIC_CONSUME, .queue = definition->source.queue,
						.consumer_tag = wh_source_tag(definition) },
			    arguments);

	json_decref(arguments);
	return ok;
}

bool wh_source_open(struct wh_link *link, struct wh_link_context *context, const struct wh_uri *uri,
		    const struct wh_shovel_definition *definition,
		    struct wh_source_position *position)
{
	const struct wh_shovel_end *end = &definition->source;
	bool has_queue = end->queue.data != NULL;

	if (!wh_link_open(link, context, uri) ||
	    !(has_queue ? ensure_queue(link, uri, end)
			: may_add_queue(link, uri) &&
				  wh_link_call(link, (struct wh_method){ WH_QUEUE_DECLARE,
									 .exclusive = true })))
		return false;
	if (position->remaining == WH_SHOVEL_QUEUE_LENGTH)
		position->remaining = link->frame.method.message_count;
	/* An empty name stands for the queue that the channel has declared last. */
	if (!has_queue &&
	    !wh_link_call(link, (struct wh_method){ WH_QUEUE_BIND, .exchange = end->exchange,
						    .routing_key = end->key }))
		return false;
	return position->remaining == 0 || consume(link, definition, position);
}

bool wh_destination_open(struct wh_link *link, struct wh_link_context *context,
			 const struct wh_uri *uri, const struct wh_shovel_end *end,
			 struct wh_bytes fanout)
{
	struct wh_method declare = { WH_EXCHANGE_DECLARE, .exchange = fanout,
				     .type = wh_text("fanout"), .auto_delete = true };
	struct wh_method bind = { WH_QUEUE_BIND, .queue = end->queue, .exchange = fanout };

	return wh_link_open(link, context, uri) &&
	       (end->queue.data == NULL || ensure_queue(link, uri, end)) &&
	       (fanout.size == 0 || (wh_link_call(link, declare) && wh_link_call(link, bind))) &&
	       wh_link_call(link, (struct wh_method){ WH_CONFIRM_SELECT });
}
