#include "control/meta/exchange.h"

#include <stdlib.h>

#include "control/meta/delay_queue.h"
#include "control/meta/policy.h"

#define IDS_BYTES (2 * sizeof(wh_id))

struct wh_exchange *wh_exchange_find(const struct wh_vhost *vhost, struct wh_bytes name)
{
	struct wh_named *named = wh_namemap_get(&vhost->exchanges_by_name, name);

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_exchange, resource.named) : NULL;
}

void wh_exchange_apply_policy(struct wh_meta *meta, const struct wh_exchange *exchange)
{
	const struct wh_resource *resource = &exchange->resource;
	struct wh_msg_exchange msg = { resource->id, resource->vhost->id, exchange->internal };
	struct wh_method declare = { .type = wh_text(wh_exchange_type_name(exchange->type,
									   exchange->delays)),
				     .arguments = exchange->arguments };
	const struct wh_meta_queue *delay_queue =
		exchange->delays ? wh_meta_delay_queue_find(resource->vhost, resource->named.name)
				 : NULL;
	const struct wh_policy *policy = resource->policies[WH_REGULAR_POLICY].policy;
	struct wh_error error;

	if (exchange->resource.is_deleted)
		return;
	wh_exchange_args_parse(&declare, &msg.args, &error);
	msg.args.type = exchange->type;
	msg.args.delay_queue = delay_queue != NULL ? delay_queue->resource.id : 0;
	if (policy != NULL && !msg.args.has_alternate) {
		msg.args.has_alternate = policy->args.exchange.has_alternate;
		msg.args.alternate = policy->args.exchange.alternate;
	}
	WH_FOR_EACH_BIT(core, wh_control_all_cores(meta->base))
		WH_SEND_WITH_TAIL(meta->ipc, core, WH_MSG_ADD_EXCHANGE, resource->named.name, msg);
}

struct wh_exchange *wh_exchange_create(struct wh_meta *meta, struct wh_vhost *vhost,
				       const struct wh_method *declare, enum wh_exchange_type type,
				       const struct wh_policy_match *policies)
{
	struct wh_bytes name = declare->exchange, arguments = declare->arguments;
	wh_tenant_charge(meta->admission, &vhost->tenant);

	struct wh_exchange *exchange =
		wh_heap_alloc(meta->heap, sizeof(*exchange) + name.size + arguments.size);

	*exchange = (struct wh_exchange){
		.resource = { .named.name = wh_bytes_of(exchange->storage, name.size),
			      .vhost = vhost,
			      .id = wh_control_new_id(meta->base, 0),
			      .is_exchange = true },
		.type = type,
		.durable = declare->durable,
		.auto_delete = declare->auto_delete,
		.internal = declare->internal,
		.delays = wh_bytes_equal(declare->type, wh_text(WH_DELAYED_TYPE)),
		.arguments = wh_bytes_of(exchange->storage + name.size, arguments.size),
	};
	wh_copy(wh_copy(exchange->storage, name), arguments);
	wh_list_init(&exchange->resource.incoming);
	wh_list_init(&exchange->outgoing);
	wh_list_init(&exchange->deleting_link);
	wh_namemap_add(&vhost->exchanges_by_name, meta->heap, &exchange->resource.named);
	wh_registry_add(&meta->exchanges, &exchange->registry_link);
	wh_policies_set(meta, &exchange->resource, policies);
	wh_exchange_apply_policy(meta, exchange);
	return exchange;
}

void wh_exchanges_create_standard(struct wh_meta *meta, struct wh_vhost *vhost)
{
	static const struct {
		const char *name;
		enum wh_exchange_type type;
		bool internal;
	} standard[] = {
		{ "", WH_EXCHANGE_DEFAULT },
		{ "amq.direct", WH_EXCHANGE_DIRECT },
		{ "amq.fanout", WH_EXCHANGE_FANOUT },
		{ "amq.topic", WH_EXCHANGE_TOPIC },
		{ "amq.headers", WH_EXCHANGE_HEADERS },
		{ "amq.match", WH_EXCHANGE_HEADERS },
		{ "amq.rabbitmq.trace", WH_EXCHANGE_TOPIC, true },
	};

	for (size_t at = 0; at < WH_COUNT_OF(standard); at++)
		wh_exchange_create(meta, vhost,
				   &(struct wh_method){ .exchange = wh_text(standard[at].name),
							.durable = true,
							.internal = standard[at].internal },
				   standard[at].type, NULL);
}

static int compare_bytes(const void *a, const void *b)
{
	const struct wh_bytes *first = a, *second = b;
	int order = memcmp(first->data, second->data, WH_MIN(first->size, second->size));

	return order != 0 ? order : (first->size > second->size) - (first->size < second->size);
}

/* Clients write a table's entries in any order, and the order must not tell bindings apart. */
static void copy_sorted(struct wh_heap *heap, uint8_t *to, struct wh_bytes table)
{
	/* An entry takes at least two bytes: the name's length and the type letter. */
	struct wh_bytes *entries = wh_heap_alloc(heap, table.size / 2 * sizeof(*entries));
	struct wh_reader reader = wh_reader_of(table);
	struct wh_table_entry entry;
	size_t count = 0;

	while (wh_table_next(&reader, &entry))
		entries[count++] = entry.whole;
	qsort(entries, count, sizeof(*entries), compare_bytes);
	for (size_t at = 0; at < count; at++)
		to = wh_copy(to, entries[at]);
	wh_heap_free(heap, entries);
}

/* Allocates a binding and builds its identity, without adding it to any list or map. */
static struct wh_binding *new_binding(struct wh_meta *meta, struct wh_exchange *source,
				      struct wh_resource *destination,
				      const struct wh_method *method)
{
	struct wh_bytes key = method->routing_key;
	size_t bytes = IDS_BYTES + 1 + key.size + method->arguments.size;
	struct wh_binding *binding = wh_heap_alloc(meta->heap, sizeof(*binding) + bytes);
	uint8_t *at = binding->storage + IDS_BYTES + 1;

	*binding = (struct wh_binding){
		.identity.name = wh_bytes_of(binding->storage, bytes),
		.source = source,
		.destination = destination,
		.key = wh_bytes_of(at, key.size),
		.arguments = wh_bytes_of(at + key.size, method->arguments.size),
	};
	*wh_put_be64(wh_put_be64(binding->storage, source->resource.id), destination->id) =
		(uint8_t)key.size;
	copy_sorted(meta->heap, wh_copy(at, key), method->arguments);
	return binding;
}

struct wh_binding *wh_binding_add(struct wh_meta *meta, struct wh_exchange *source,
				  struct wh_resource *destination, const struct wh_method *method,
				  uint32_t weight)
{
	wh_tenant_charge(meta->admission, &source->resource.vhost->tenant);

	struct wh_binding *binding = new_binding(meta, source, destination, method);
	struct wh_named *found =
		wh_namemap_get(&meta->bindings_by_identity, binding->identity.name);

	if (found != NULL) {
		wh_heap_free(meta->heap, binding);
		return WH_CONTAINER_OF(found, struct wh_binding, identity);
	}
	binding->id = wh_control_new_id(meta->base, 0);
	wh_namemap_add(&meta->bindings_by_identity, meta->heap, &binding->identity);
	wh_registry_add(&meta->bindings, &binding->registry_link);
	wh_list_append(&source->outgoing, &binding->source_link);
	wh_list_append(&destination->incoming, &binding->destination_link);
	WH_FOR_EACH_BIT(core, wh_control_all_cores(meta->base))
		WH_SEND_WITH_TAIL(meta->ipc, core, WH_MSG_BIND,
				  wh_bytes_from(binding->identity.name, IDS_BYTES + 1),
				  (struct wh_msg_bind){ binding->id, source->resource.id,
							destination->id, weight,
							(uint8_t)binding->key.size });
	return binding;
}

struct wh_binding *wh_binding_find(struct wh_meta *meta, struct wh_exchange *source,
				   struct wh_resource *destination, const struct wh_method *method)
{
	struct wh_binding *probe = new_binding(meta, source, destination, method);
	struct wh_named *found = wh_namemap_get(&meta->bindings_by_identity, probe->identity.name);

	wh_heap_free(meta->heap, probe);
	return found != NULL ? WH_CONTAINER_OF(found, struct wh_binding, identity) : NULL;
}
