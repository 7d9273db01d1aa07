/* Declaring and deleting exchanges, and binding and unbinding both queues and exchanges. */
#include "control/conn/request.h"
#include "control/meta/deletion.h"
#include "control/meta/durable.h"
#include "control/meta/holder.h"
#include "control/meta/policy.h"

static void on_stored(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_request *request = wh_request_continue(completion);

	(void)control;
	if (request == NULL)
		return;
	/* Each -ok follows its method in the numbering, but for one. */
	wh_request_reply(request, &(struct wh_method){ request->method.id == WH_EXCHANGE_UNBIND
							       ? WH_EXCHANGE_UNBIND_OK
							       : request->method.id + 1 });
}

static void on_applied(struct wh_control *control, struct wh_completion *completion)
{
	(void)control;
	wh_request_await_store(WH_CONTAINER_OF(completion, struct wh_request, completion),
			       on_stored);
}

/* Also when this method changed nothing: another's change may still be on its way. */
static void reply_once_applied(struct wh_request *request)
{
	wh_completion_sync(request->control, &request->completion,
			   wh_control_all_cores(request->control), on_applied);
}

static void on_deleted(struct wh_control *control, struct wh_completion *completion)
{
	(void)control;
	reply_once_applied(WH_CONTAINER_OF(completion, struct wh_request, completion));
}

/* These two take the request when they return true. */
static bool refuses_default(struct wh_request *request, struct wh_bytes name)
{
	if (name.size == 0)
		wh_request_fail(request, WH_ACCESS_REFUSED,
				"operation not permitted on the default exchange");
	return name.size == 0;
}

static bool refuses_missing(struct wh_request *request, const struct wh_exchange *exchange,
			    struct wh_bytes name)
{
	if (exchange == NULL)
		wh_request_fail(request, WH_NOT_FOUND, "no " WH_EXCHANGE_FORMAT,
				WH_NAME_ARGS(name, &request->method));
	return exchange == NULL;
}

static bool is_equivalent(const struct wh_method *declare, const struct wh_exchange_args *rules,
			  const struct wh_exchange *exchange, struct wh_error *error)
{
	const char *current = wh_exchange_type_name(exchange->type, exchange->delays);

	if (!wh_bytes_equal(declare->type, wh_text(current))) {
		*error =
			wh_inequivalent(declare, "type",
					wh_exchange_type_name(rules->type, rules->delays), current);
		return false;
	}
	return wh_flag_matches(declare, "durable", declare->durable, exchange->durable, error) &&
	       wh_flag_matches(declare, "auto_delete", declare->auto_delete, exchange->auto_delete,
			       error) &&
	       wh_flag_matches(declare, "internal", declare->internal, exchange->internal, error) &&
	       wh_exchange_arguments_match(declare, exchange->arguments, error);
}

/* What it cannot route is read from it and written to the other, on the user's behalf. */
static bool may_use_alternate(struct wh_request *request, const struct wh_exchange_args *rules)
{
	return !rules->has_alternate ||
	       (wh_request_may_use_exchange(request, WH_READ, request->method.exchange) &&
		wh_request_may_use_exchange(request, WH_WRITE, wh_name_bytes(&rules->alternate)));
}

/* If not, it takes the request, and runs the handler again once that has changed. A holder can be
 * left over from a declaration that was cut short. */
static bool has_holder(struct wh_request *request)
{
	struct wh_control *control = request->control;
	const struct wh_method *declare = &request->method;
	struct wh_queue *holder = wh_holder_find(request->vhost, declare->exchange);

	if (holder == NULL) {
		if (!wh_request_has_room(request, &control->queues, control->settings.limits.queues,
					 "queues"))
			return false;
		holder = wh_holder_create(control, request->vhost, declare->exchange,
					  declare->durable);
	} else if (holder->options.durable != declare->durable) {
		wh_queue_doom(control, holder);
	}
	if (holder->changing)
		wh_request_retry_after(request, holder);
	return !holder->changing;
}

void wh_handle_exchange_declare(struct wh_request *request)
{
	struct wh_control *control = request->control;
	const struct wh_method *method = &request->method;
	const struct wh_exchange *exchange = wh_exchange_find(request->vhost, method->exchange);
	struct wh_exchange_args rules;
	struct wh_error error;

	if (refuses_default(request, method->exchange) ||
	    (!method->passive &&
	     !wh_request_may_use_exchange(request, WH_CONFIGURE, method->exchange)))
		return;
	request->concerns_store =
		method->durable && !method->passive &&
		(exchange == NULL || wh_durable_is_pending(control, exchange->terminus.key));
	if (method->passive) {
		if (!refuses_missing(request, exchange, method->exchange))
			reply_once_applied(request);
	} else if (!wh_exchange_arguments_read(method, &rules, &error) ||
		   (exchange != NULL && !is_equivalent(method, &rules, exchange, &error))) {
		wh_request_refuse(request, &error);
	} else if (exchange != NULL) {
		reply_once_applied(request);
	} else if (wh_bytes_start_with(method->exchange, wh_text("amq."))) {
		wh_request_fail(request, WH_ACCESS_REFUSED,
				"exchange name '%.*s' contains reserved prefix 'amq.*'",
				WH_BYTES_ARGS(method->exchange));
	} else if (may_use_alternate(request, &rules) &&
		   wh_request_may_name(request, WH_POLICY_EXCHANGE, method->exchange) &&
		   wh_request_has_room(request, &control->exchanges, WH_EXCHANGES_MAX,
				       "exchanges") &&
		   (!method->durable || wh_request_may_store(request, "exchanges")) &&
		   (!rules.delays || has_holder(request))) {
		wh_exchange_create(control, request->vhost, method, rules.type)->terminus.key =
			method->durable ? wh_durable_define(control, method) : 0;
		reply_once_applied(request);
	}
}

void wh_handle_exchange_delete(struct wh_request *request)
{
	struct wh_bytes name = request->method.exchange;
	struct wh_exchange *exchange = wh_exchange_find(request->vhost, name);

	if (refuses_default(request, name) ||
	    !wh_request_may_use_exchange(request, WH_CONFIGURE, name))
		return;
	if (wh_bytes_start_with(name, wh_text("amq."))) {
		wh_request_fail(request, WH_ACCESS_REFUSED,
				"deletion of system " WH_EXCHANGE_FORMAT " not allowed",
				WH_NAME_ARGS(name, &request->method));
	} else if (exchange != NULL && request->method.if_unused &&
		   !wh_list_empty(&exchange->outgoing)) {
		wh_request_fail(request, WH_PRECONDITION_FAILED, WH_EXCHANGE_FORMAT " in use",
				WH_NAME_ARGS(name, &request->method));
	} else {
		request->concerns_store = exchange == NULL || exchange->durable;
		if (exchange != NULL)
			wh_delete_exchange(request->control, exchange, &request->completion,
					   on_deleted);
		else
			reply_once_applied(request);
	}
}

/* The standard exchanges are durable without being stored. */
static bool is_lasting(const struct wh_terminus *terminus)
{
	return terminus->key != 0 ||
	       (terminus->is_exchange &&
		WH_CONTAINER_OF(terminus, const struct wh_exchange, terminus)->durable);
}

static void bind(struct wh_request *request, struct wh_exchange *source,
		 struct wh_terminus *destination)
{
	struct wh_control *control = request->control;
	struct wh_error error;
	uint32_t weight;

	if (!wh_binding_arguments_read(&request->method, source->type, &weight, &error)) {
		wh_request_refuse(request, &error);
		return;
	}
	/* Clients bind again at each start, also those that come to drain a full broker. */
	struct wh_binding *binding =
		wh_binding_find(control, source, destination, &request->method);

	if (binding == NULL) {
		if (!wh_request_has_room(request, &control->bindings, WH_BINDINGS_MAX, "bindings"))
			return;
		if (is_lasting(&source->terminus) && is_lasting(destination) &&
		    !wh_request_may_store(request, "bindings"))
			return;
		binding = wh_bind(control, source, destination, &request->method, weight);
	}
	if (binding->store_key == 0 && control->store != NULL && is_lasting(&source->terminus) &&
	    is_lasting(destination))
		binding->store_key = wh_durable_define(control, &request->method);
	request->concerns_store = wh_durable_is_pending(control, binding->store_key);
	reply_once_applied(request);
}

static void unbind(struct wh_request *request, struct wh_exchange *source,
		   struct wh_terminus *destination)
{
	struct wh_binding *binding =
		wh_binding_find(request->control, source, destination, &request->method);

	if (binding != NULL)
		wh_delete_binding(request->control, binding, &request->completion, on_deleted);
	else
		reply_once_applied(request);
}

/* With neither a queue nor a key, both are the name of the channel's last queue. */
static void default_key(struct wh_request *request)
{
	if (request->method.queue.size == 0 && request->method.routing_key.size == 0)
		request->method.routing_key = wh_request_queue_name(request);
}

/* Takes the request if it returns false. An empty queue name is refused later. */
static bool may_bind_queue(struct wh_request *request)
{
	struct wh_bytes queue = wh_request_queue_name(request);

	return !refuses_default(request, request->method.exchange) &&
	       (queue.size == 0 || wh_request_may_use_queue(request, WH_WRITE, queue)) &&
	       wh_request_may_use_exchange(request, WH_READ, request->method.exchange);
}

void wh_handle_queue_bind(struct wh_request *request)
{
	struct wh_bytes name = request->method.exchange;
	struct wh_exchange *source = wh_exchange_find(request->vhost, name);

	if (!may_bind_queue(request) || refuses_missing(request, source, name))
		return;
	default_key(request);
	if (!wh_request_may_use_key(request, WH_READ))
		return;

	struct wh_queue *queue = wh_request_queue(request, WH_WRITE);

	if (queue == NULL)
		return;
	request->method.queue = queue->options.name;
	bind(request, source, &queue->terminus);
}

void wh_handle_queue_unbind(struct wh_request *request)
{
	struct wh_exchange *source = wh_exchange_find(request->vhost, request->method.exchange);

	if (!may_bind_queue(request))
		return;
	default_key(request);
	if (!wh_request_may_use_key(request, WH_READ))
		return;
	request->concerns_store = true;
	if (source != NULL &&
	    wh_queue_find(request->vhost, wh_request_queue_name(request)) != NULL) {
		struct wh_queue *queue = wh_request_queue(request, WH_WRITE);

		if (queue == NULL)
			return;
		request->concerns_store = is_lasting(&source->terminus) &&
					  (source->auto_delete || is_lasting(&queue->terminus));
		unbind(request, source, &queue->terminus);
	} else {
		reply_once_applied(request);
	}
}

void wh_handle_exchange_binding(struct wh_request *request)
{
	const struct wh_method *method = &request->method;
	struct wh_exchange *source = wh_exchange_find(request->vhost, method->exchange);
	struct wh_exchange *destination = wh_exchange_find(request->vhost, method->destination);

	if (refuses_default(request, method->exchange) ||
	    refuses_default(request, method->destination) ||
	    !wh_request_may_use_exchange(request, WH_WRITE, method->destination) ||
	    !wh_request_may_use_exchange(request, WH_READ, method->exchange) ||
	    !wh_request_may_use_key(request, WH_READ))
		return;
	if (method->id == WH_EXCHANGE_UNBIND) {
		request->concerns_store = true;
		if (source != NULL && destination != NULL)
			unbind(request, source, &destination->terminus);
		else
			reply_once_applied(request);
	} else if (!refuses_missing(request, source, method->exchange) &&
		   !refuses_missing(request, destination, method->destination)) {
		bind(request, source, &destination->terminus);
	}
}
