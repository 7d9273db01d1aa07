#include "control/topology/durable.h"

#include "control/store/store.h"
#include "control/topology/exchange.h"
#include "dataplane/amqp/frame.h"

/* One frame, and the name that we may have filled in. It must fit in a mail. */
#define DEFINITION_BYTES_MAX (129 * WH_KIB)

static void warn_once(struct wh_control *control)
{
	if (!control->warned_of_durability)
		wh_control_log(control,
			       "something durable was declared, but nothing is stored on "
			       "disk without --data-dir: none of it will survive a restart");
	control->warned_of_durability = true;
}

uint64_t wh_durable_define(struct wh_control *control, const struct wh_method *method)
{
	if (control->store == NULL) {
		warn_once(control);
		return 0;
	}

	size_t room = WH_PLAIN_METHOD_FRAME_MAX + WH_SHORTSTR_MAX + method->arguments.size;
	uint8_t *buffer = wh_heap_alloc(control->heap, 2 * room);
	struct wh_writer frame = wh_writer_of(buffer, room),
			 text = wh_writer_of(buffer + room, room);
	uint64_t key = wh_store_new_key(control->store);

	wh_method_encode(&frame, 0, method);
	wh_write_shortstr(&text, wh_text(WH_VIRTUAL_HOST));
	wh_write_bytes(&text, wh_bytes_of(buffer + WH_FRAME_HEAD_BYTES,
					  wh_written(&frame).size - WH_FRAME_OVERHEAD));
	wh_store_add(control->store, WH_RECORD_DEFINE, key, wh_written(&text));
	wh_heap_free(control->heap, buffer);
	return key;
}

void wh_durable_forget(struct wh_control *control, uint64_t key)
{
	if (key != 0)
		wh_store_add(control->store, WH_RECORD_FORGET, key, wh_text(""));
}

static void restore_lane(struct wh_control *control, wh_id queue, const struct wh_lane *lane)
{
	const struct wh_extent *first = wh_lane_seek(lane, 0);

	WH_SEND(control->post, wh_id_core(queue), WH_MAIL_RESTORE,
		(struct wh_mail_restore){
			.queue = queue,
			.first_number = first != NULL ? first->first : lane->next_number,
			.next_number = WH_MAX(lane->next_number, 1),
			.delivered_end = lane->delivered_end,
			.count = lane->persistent.count,
			.body_bytes = lane->persistent.body_bytes,
			.priority = (uint8_t)lane->key,
			.has_deadlines = (lane->flags & WH_HAS_DEADLINES) != 0,
		});
}

static bool restore_queue(struct wh_control *control, const struct wh_catalog *catalog,
			  uint64_t key, const struct wh_method *declare)
{
	struct wh_queue_arguments arguments;
	struct wh_error error;

	if (wh_queue_find(control, declare->queue) != NULL ||
	    !wh_queue_arguments_read(declare, &arguments, &error))
		return false;

	struct wh_queue_options options = wh_queue_options_of(declare, &arguments);
	struct wh_queue *queue = wh_queue_create(
		control, &options, arguments.has_rules ? &arguments.rules : NULL, key);

	for (unsigned priority = 0; priority <= arguments.rules.priority_max; priority++) {
		const struct wh_lane *lane =
			wh_idmap_get(&catalog->lanes_by_key, wh_lane_key(key, (uint8_t)priority));

		if (lane != NULL)
			restore_lane(control, queue->terminus.id, lane);
	}
	return true;
}

static bool restore_exchange(struct wh_control *control, uint64_t key,
			     const struct wh_method *declare)
{
	struct wh_exchange_rules rules;
	struct wh_error error;

	if (wh_exchange_find(control, declare->exchange) != NULL ||
	    !wh_exchange_arguments_read(declare, &rules, &error))
		return false;
	wh_exchange_create(control, declare, &rules)->terminus.key = key;
	return true;
}

static struct wh_terminus *destination_of(struct wh_control *control, const struct wh_method *bind)
{
	if (bind->id == WH_QUEUE_BIND) {
		struct wh_queue *queue = wh_queue_find(control, bind->queue);

		return queue != NULL ? &queue->terminus : NULL;
	}

	struct wh_exchange *exchange = wh_exchange_find(control, bind->destination);

	return exchange != NULL ? &exchange->terminus : NULL;
}

/* Only a salvage can leave one that has lost an end, or that is there twice. */
static void restore_binding(struct wh_control *control, uint64_t key, const struct wh_method *bind)
{
	struct wh_exchange *source = wh_exchange_find(control, bind->exchange);
	struct wh_terminus *destination = destination_of(control, bind);
	struct wh_binding *binding = NULL;
	struct wh_error error;
	uint32_t weight;

	if (source != NULL && source->type != WH_EXCHANGE_DEFAULT && destination != NULL &&
	    wh_binding_arguments_read(bind, source->type, &weight, &error))
		binding = wh_bind(control, source, destination, bind, weight);
	if (binding != NULL)
		binding->store_key = key;
	else
		wh_durable_forget(control, key);
}

static bool restore(struct wh_control *control, const struct wh_catalog *catalog,
		    const struct wh_definition *definition)
{
	struct wh_reader reader = wh_reader_of(definition->text);
	struct wh_method method;

	if (!wh_bytes_equal(wh_read_shortstr(&reader), wh_text(WH_VIRTUAL_HOST)) ||
	    reader.left.size > DEFINITION_BYTES_MAX ||
	    wh_method_decode(reader.left, &method) != NULL)
		return false;
	switch (method.id) {
	case WH_QUEUE_DECLARE:
		return method.durable && restore_queue(control, catalog, definition->key, &method);
	case WH_EXCHANGE_DECLARE:
		return method.durable && restore_exchange(control, definition->key, &method);
	case WH_QUEUE_BIND:
	case WH_EXCHANGE_BIND:
		restore_binding(control, definition->key, &method);
		return true;
	default:
		return false;
	}
}

bool wh_durable_restore(struct wh_control *control, const struct wh_catalog *catalog)
{
	WH_LIST_FOR_EACH(link, &catalog->definitions) {
		if (!restore(control, catalog, WH_CONTAINER_OF(link, struct wh_definition, link)))
			return false;
	}
	return true;
}
