/* Restores the metadata from the store's definitions, at start-up. */
#include "control/meta/delay_queue.h"
#include "control/meta/delivery_counts.h"
#include "control/meta/exchange.h"
#include "control/meta/persist.h"
#include "control/meta/policy.h"
#include "control/meta/position.h"
#include "control/meta/seed.h"
#include "control/meta/shovel.h"
#include "control/meta/topic_permission.h"

/* One frame, plus a name that the broker may have filled in. It must fit in an IPC message. */
#define DEFINITION_BYTES_MAX (129 * WH_KIB)

/* Owner: the control core. */
struct restore {
	struct wh_meta *meta;
	struct wh_idmap queues;        /* by store id */
	enum wh_meta_kind first, last; /* of the meta records that this pass restores */
};

static bool restore_queue(struct restore *restore, struct wh_vhost *vhost, uint64_t store_id,
			  const struct wh_method *declare)
{
	struct wh_meta *meta = restore->meta;
	struct wh_meta_queue_args arguments;

	if (wh_meta_queue_find(vhost, declare->queue) != NULL ||
	    !wh_meta_queue_args_parse_stored(declare, &arguments))
		return false;

	struct wh_meta_queue_options options = wh_meta_queue_options_of(declare, &arguments);
	struct wh_meta_queue *queue = wh_meta_queue_create(meta, vhost, &options, store_id, NULL);

	wh_idmap_put(&restore->queues, meta->heap, store_id, queue);
	wh_store_replay_notes(meta->store, queue->resource.id, store_id);
	for (unsigned priority = 0; !options.stream && priority < queue->subqueues; priority++)
		wh_store_replay_subqueue(meta->store, queue->resource.id,
					 wh_subqueue_id(store_id, (uint8_t)priority));
	wh_store_replay_subqueue(meta->store, queue->resource.id,
				 wh_special_subqueue_id(store_id, options.stream
									  ? WH_SUBQUEUE_STREAM
									  : WH_SUBQUEUE_SPOOL));
	return true;
}

static bool restore_exchange(struct wh_meta *meta, struct wh_vhost *vhost, uint64_t store_id,
			     const struct wh_method *declare)
{
	struct wh_exchange_args args;
	struct wh_error error;

	if (wh_exchange_find(vhost, declare->exchange) != NULL ||
	    !wh_exchange_args_parse(declare, &args, &error))
		return false;
	wh_exchange_create(meta, vhost, declare, args.type, NULL)->resource.store_id = store_id;
	return true;
}

static struct wh_resource *destination_of(const struct wh_vhost *vhost,
					  const struct wh_method *bind)
{
	if (bind->id == WH_QUEUE_BIND) {
		struct wh_meta_queue *queue = wh_meta_queue_find(vhost, bind->queue);

		return queue != NULL ? &queue->resource : NULL;
	}

	struct wh_exchange *exchange = wh_exchange_find(vhost, bind->destination);

	return exchange != NULL ? &exchange->resource : NULL;
}

/* A crash during a deletion can leave a binding without an end, and a salvage can duplicate one. */
static void restore_binding(struct wh_meta *meta, struct wh_vhost *vhost, uint64_t store_id,
			    const struct wh_method *bind)
{
	struct wh_exchange *source = wh_exchange_find(vhost, bind->exchange);
	struct wh_resource *destination = destination_of(vhost, bind);
	struct wh_binding *binding = NULL;
	struct wh_error error;
	uint32_t weight;

	if (source != NULL && source->type != WH_EXCHANGE_DEFAULT && destination != NULL &&
	    wh_binding_args_parse(bind, source->type, &weight, &error))
		binding = wh_binding_add(meta, source, destination, bind, weight);
	if (binding != NULL && binding->store_id == 0)
		binding->store_id = store_id;
	else
		wh_meta_unpersist(meta, store_id);
}

/* A vhost without a record is created: a salvage may have lost it, and early stores had none. */
static bool restore_method(void *context, uint64_t store_id, struct wh_bytes text)
{
	struct wh_meta *meta = ((struct restore *)context)->meta;
	struct wh_reader reader = wh_reader_of(text);
	struct wh_bytes name = wh_read_shortstr(&reader), table;
	struct wh_method method;

	if (wh_meta_record_decode(text, &table) != 0)
		return true;
	if (name.size == 0 || reader.left.size > DEFINITION_BYTES_MAX ||
	    wh_method_decode(reader.left, &method) != NULL)
		return false;

	struct wh_vhost *vhost = wh_vhost_ensure(meta, name);

	switch (method.id) {
	case WH_QUEUE_DECLARE:
		return method.durable && restore_queue(context, vhost, store_id, &method);
	case WH_EXCHANGE_DECLARE:
		return method.durable && restore_exchange(meta, vhost, store_id, &method);
	case WH_QUEUE_BIND:
	case WH_EXCHANGE_BIND:
		restore_binding(meta, vhost, store_id, &method);
		return true;
	default:
		return false;
	}
}

static void restore_policy(struct wh_meta *meta, struct wh_vhost *vhost,
			   enum wh_policy_class policy_class, struct wh_bytes table,
			   uint64_t store_id)
{
	struct wh_policy *older = wh_policy_find(vhost, policy_class, wh_field(table, "name"));

	if (older != NULL) {
		wh_policy_unlink(meta, older);
		wh_policy_destroy(meta, older);
	}
	wh_policy_add(meta, vhost, policy_class, table, store_id);
}

/* A crash during a deletion can leave a record without its user or vhost. That is dropped. */
static bool restore_record(void *context, uint64_t store_id, struct wh_bytes text)
{
	const struct restore *restore = context;
	struct wh_meta *meta = restore->meta;
	struct wh_bytes table;
	enum wh_meta_kind kind = wh_meta_record_decode(text, &table);

	if (kind < restore->first || kind > restore->last)
		return true;

	struct wh_vhost *vhost = wh_vhost_find(meta, wh_field(table, "vhost"));
	struct wh_user *user = wh_user_find(meta, wh_field(table, "user"));
	size_t name_bytes = wh_field(table, "name").size;
	bool has_name = name_bytes > 0 && name_bytes <= WH_SHORTSTR_MAX;

	if (kind == WH_META_VHOST && has_name)
		wh_vhost_put(meta, table, store_id);
	else if (kind == WH_META_USER && has_name)
		wh_user_put(meta, table, store_id);
	else if (kind == WH_META_PERMISSION && vhost != NULL && user != NULL)
		wh_permission_put(meta, user, vhost, table, store_id);
	else if (kind == WH_META_TOPIC_PERMISSION && vhost != NULL && user != NULL)
		wh_topic_permission_put(meta, user, vhost, table, store_id);
	else if (kind == WH_META_POLICY && vhost != NULL && has_name)
		restore_policy(meta, vhost, WH_REGULAR_POLICY, table, store_id);
	else if (kind == WH_META_OPERATOR_POLICY && vhost != NULL && has_name)
		restore_policy(meta, vhost, WH_OPERATOR_POLICY, table, store_id);
	else if (kind == WH_META_SHOVEL && vhost != NULL && has_name)
		wh_meta_shovel_put(meta, vhost, table, store_id);
	else if (kind == WH_META_DELIVERY_COUNT)
		wh_delivery_counts_restore(meta, &restore->queues, table, store_id);
	else if (kind == WH_META_POSITION)
		wh_meta_position_restore(meta, &restore->queues, table, store_id);
	else if (kind == WH_META_DIGEST)
		wh_meta_record_put(meta, &meta->definitions_digest, kind, table, store_id);
	else if (kind == WH_META_SEEDED)
		meta->is_seeded = true;
	else
		wh_meta_unpersist(meta, store_id);
	return true;
}

static void restore_records(struct restore *restore, enum wh_meta_kind first,
			    enum wh_meta_kind last)
{
	restore->first = first;
	restore->last = last;
	wh_store_replay(restore->meta->store, restore_record, restore);
}

/* A changed record is newer than those that depend on it, so the kinds are restored in passes. */
bool wh_meta_restore(struct wh_meta *meta)
{
	struct restore restore = { meta };

	restore_records(&restore, WH_META_VHOST, WH_META_USER);
	restore_records(&restore, WH_META_PERMISSION, WH_META_SEEDED);
	restore_records(&restore, WH_META_TOPIC_PERMISSION, WH_META_DIGEST);
	WH_LIST_FOR_EACH(link, &meta->exchanges.items) {
		struct wh_exchange *standard = WH_REGISTERED(wh_exchange, link);

		wh_policies_set(meta, &standard->resource, NULL);
		wh_exchange_apply_policy(meta, standard);
	}
	if (!wh_store_replay(meta->store, restore_method, &restore))
		return false;
	restore_records(&restore, WH_META_DELIVERY_COUNT, WH_META_DELIVERY_COUNT);
	restore_records(&restore, WH_META_POSITION, WH_META_POSITION);
	restore_records(&restore, WH_META_SHOVEL, WH_META_SHOVEL);
	wh_idmap_clear(&restore.queues, meta->heap);
	wh_meta_delay_queues_restore(meta);
	wh_meta_seed_defaults(meta);
	return true;
}
