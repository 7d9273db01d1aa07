/* Makes all that the store defines, at the start. */
#include "control/meta/delivery_counts.h"
#include "control/meta/durable.h"
#include "control/meta/exchange.h"
#include "control/meta/founding.h"
#include "control/meta/holder.h"
#include "control/meta/policy.h"
#include "control/meta/topic_permission.h"

/* One frame, and the name that we may have filled in. It must fit in a mail. */
#define DEFINITION_BYTES_MAX (129 * WH_KIB)

static void restore_subqueue(struct wh_control *control, const struct wh_catalog *catalog,
			     const struct wh_queue *queue, unsigned nth)
{
	const struct wh_subqueue *subqueue = wh_idmap_get(
		&catalog->subqueues_by_key, wh_nth_subqueue_key(queue->terminus.key, nth));

	if (subqueue == NULL)
		return;

	const struct wh_extent *first = wh_subqueue_seek(subqueue, 0);

	WH_SEND(control->ipc, wh_id_core(queue->terminus.id), WH_MSG_RESTORE,
		(struct wh_msg_restore){
			.queue = queue->terminus.id,
			.first_number = first != NULL ? first->first : subqueue->next_number,
			.next_number = WH_MAX(subqueue->next_number, 1),
			.delivered_end = subqueue->delivered_end,
			.count = subqueue->persistent.count,
			.body_bytes = subqueue->persistent.body_bytes,
			.priority = (uint8_t)subqueue->key,
			.is_spool = wh_subqueue_is_spool(subqueue->key),
			.has_deadlines = (subqueue->flags & WH_HAS_DEADLINES) != 0,
			.stored_bytes = wh_subqueue_live_bytes(subqueue),
		});
}

static bool restore_queue(struct wh_control *control, const struct wh_catalog *catalog,
			  struct wh_vhost *vhost, uint64_t key, const struct wh_method *declare)
{
	struct wh_queue_arguments arguments;
	struct wh_error error;

	if (wh_queue_find(vhost, declare->queue) != NULL ||
	    !wh_queue_arguments_read(declare, &arguments, &error))
		return false;

	struct wh_queue_options options = wh_queue_options_of(declare, &arguments);
	struct wh_queue *queue = wh_queue_create(control, vhost, &options, key);

	for (unsigned subqueue = 0; subqueue < wh_rules_subqueues(&arguments.rules); subqueue++)
		restore_subqueue(control, catalog, queue, subqueue);
	restore_subqueue(control, catalog, queue, WH_SPOOL_SUBQUEUE);
	return true;
}

static bool restore_exchange(struct wh_control *control, struct wh_vhost *vhost, uint64_t key,
			     const struct wh_method *declare)
{
	struct wh_exchange_args rules;
	struct wh_error error;

	if (wh_exchange_find(vhost, declare->exchange) != NULL ||
	    !wh_exchange_arguments_read(declare, &rules, &error))
		return false;
	wh_exchange_create(control, vhost, declare, rules.type)->terminus.key = key;
	return true;
}

static struct wh_terminus *destination_of(const struct wh_vhost *vhost,
					  const struct wh_method *bind)
{
	if (bind->id == WH_QUEUE_BIND) {
		struct wh_queue *queue = wh_queue_find(vhost, bind->queue);

		return queue != NULL ? &queue->terminus : NULL;
	}

	struct wh_exchange *exchange = wh_exchange_find(vhost, bind->destination);

	return exchange != NULL ? &exchange->terminus : NULL;
}

/* A crash amid a deletion leaves some that have lost an end, and a salvage one that is there twice.
 */
static void restore_binding(struct wh_control *control, struct wh_vhost *vhost, uint64_t key,
			    const struct wh_method *bind)
{
	struct wh_exchange *source = wh_exchange_find(vhost, bind->exchange);
	struct wh_terminus *destination = destination_of(vhost, bind);
	struct wh_binding *binding = NULL;
	struct wh_error error;
	uint32_t weight;

	if (source != NULL && source->type != WH_EXCHANGE_DEFAULT && destination != NULL &&
	    wh_binding_arguments_read(bind, source->type, &weight, &error))
		binding = wh_bind(control, source, destination, bind, weight);
	if (binding != NULL && binding->store_key == 0)
		binding->store_key = key;
	else
		wh_durable_forget(control, key);
}

/* A virtual host that a salvage has lost, or that an early store never named, is made anew. */
static bool restore_method(struct wh_control *control, const struct wh_catalog *catalog,
			   const struct wh_definition *definition)
{
	struct wh_reader reader = wh_reader_of(definition->text);
	struct wh_bytes name = wh_read_shortstr(&reader);
	struct wh_method method;

	if (name.size == 0 || reader.left.size > DEFINITION_BYTES_MAX ||
	    wh_method_decode(reader.left, &method) != NULL)
		return false;

	struct wh_vhost *vhost = wh_vhost_ensure(control, name);

	switch (method.id) {
	case WH_QUEUE_DECLARE:
		return method.durable &&
		       restore_queue(control, catalog, vhost, definition->key, &method);
	case WH_EXCHANGE_DECLARE:
		return method.durable && restore_exchange(control, vhost, definition->key, &method);
	case WH_QUEUE_BIND:
	case WH_EXCHANGE_BIND:
		restore_binding(control, vhost, definition->key, &method);
		return true;
	default:
		return false;
	}
}

static bool is_name(struct wh_bytes text)
{
	return text.size > 0 && text.size <= WH_SHORTSTR_MAX;
}

static void restore_policy(struct wh_control *control, struct wh_vhost *vhost,
			   enum wh_policy_class policy_class, struct wh_bytes table, uint64_t key)
{
	struct wh_policy *older = wh_policy_find(vhost, policy_class, wh_field(table, "name"));

	if (older != NULL) {
		wh_policy_withdraw(control, older);
		wh_policy_destroy(control, older);
	}
	wh_policy_add(control, vhost, policy_class, table, key);
}

/* What has lost its user or its virtual host is dropped: a crash came amid a deletion. */
static void restore_kept(struct wh_control *control, enum wh_kept_kind kind, struct wh_bytes table,
			 uint64_t key)
{
	struct wh_vhost *vhost = wh_vhost_find(control, wh_field(table, "vhost"));
	struct wh_user *user = wh_user_find(control, wh_field(table, "user"));
	bool has_name = is_name(wh_field(table, "name"));

	if (kind == WH_KEPT_VHOST && has_name)
		wh_vhost_put(control, table, key);
	else if (kind == WH_KEPT_USER && has_name)
		wh_user_put(control, table, key);
	else if (kind == WH_KEPT_PERMISSION && vhost != NULL && user != NULL)
		wh_permission_put(control, user, vhost, table, key);
	else if (kind == WH_KEPT_TOPIC_PERMISSION && vhost != NULL && user != NULL)
		wh_topic_permission_put(control, user, vhost, table, key);
	else if (kind == WH_KEPT_POLICY && vhost != NULL && has_name)
		restore_policy(control, vhost, WH_REGULAR_POLICY, table, key);
	else if (kind == WH_KEPT_OPERATOR_POLICY && vhost != NULL && has_name)
		restore_policy(control, vhost, WH_OPERATOR_POLICY, table, key);
	else if (kind == WH_KEPT_DIGEST)
		wh_kept_update(control, &control->loaded_definitions, kind, table, key);
	else if (kind == WH_KEPT_FOUNDING)
		control->is_founded = true;
	else
		wh_durable_forget(control, key);
}

static void restore_all_kept(struct wh_control *control, const struct wh_catalog *catalog,
			     enum wh_kept_kind first, enum wh_kept_kind last)
{
	WH_LIST_FOR_EACH(link, &catalog->definitions) {
		const struct wh_definition *definition =
			WH_CONTAINER_OF(link, struct wh_definition, link);
		struct wh_bytes table;
		enum wh_kept_kind kind = wh_kept_decode(definition->text, &table);

		if (kind >= first && kind <= last)
			restore_kept(control, kind, table, definition->key);
	}
}

/* A record that was changed is later than those that depend on it, hence the passes. */
bool wh_durable_restore(struct wh_control *control, const struct wh_catalog *catalog)
{
	restore_all_kept(control, catalog, WH_KEPT_VHOST, WH_KEPT_USER);
	restore_all_kept(control, catalog, WH_KEPT_PERMISSION, WH_KEPT_FOUNDING);
	restore_all_kept(control, catalog, WH_KEPT_TOPIC_PERMISSION, WH_KEPT_DIGEST);
	WH_LIST_FOR_EACH(link, &control->exchanges.items) {
		struct wh_exchange *standard =
			WH_CONTAINER_OF(link, struct wh_exchange, registry_link);

		wh_policies_choose(control, &standard->terminus);
		wh_exchange_apply_policy(control, standard);
	}
	WH_LIST_FOR_EACH(link, &catalog->definitions) {
		const struct wh_definition *definition =
			WH_CONTAINER_OF(link, struct wh_definition, link);
		struct wh_bytes table;

		if (wh_kept_decode(definition->text, &table) == 0 &&
		    !restore_method(control, catalog, definition))
			return false;
	}
	wh_attempts_restore(control, catalog);
	wh_holders_restore(control);
	wh_access_found(control);
	return true;
}
