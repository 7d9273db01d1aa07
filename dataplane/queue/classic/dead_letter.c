/* Makes and routes the copy of a message that goes to its queue's dead-letter exchange: because the
 * message is dead, or because the queue is a delay queue and the message is due. */
#include "dataplane/queue/classic/dead_letter.h"

#include "dataplane/message/publish.h"

#define ROUTE_STEPS_PER_STEP 16
#define FEW_TARGETS 16 /* this many cost no more than the death itself, and need no steps */

bool wh_classic_may_send(struct wh_shard *shard, struct wh_cost cost)
{
	return shard->ipc->congested == 0 && !shard->is_backlogged &&
	       !wh_wal_is_backlogged(&shard->wal) && wh_credit_covers(shard->credit, cost);
}

uint64_t wh_dead_letter_retry_us(const struct wh_shard *shard)
{
	return shard->now_us + (wh_dead_letter_is_blocked(shard) ? WH_BLOCKED_RETRY_US : 1);
}

bool wh_classic_may_drop(const struct wh_classic_queue *queue)
{
	struct wh_shard *shard = queue->base.shard;

	if (shard->steps_left == 0 || shard->halted ||
	    (queue->base.args->dead_letters &&
	     (!wh_dead_letter_has_room(shard) || !wh_classic_may_send(shard, WH_COST_MIN))))
		return false;
	shard->steps_left--;
	return true;
}

bool wh_dead_letter_is_affordable(const struct wh_classic_queue *queue, size_t bytes)
{
	size_t copied_bytes = WH_MIN(bytes, WH_SMALL_CONTENT_MAX);

	return !queue->base.args->dead_letters ||
	       (wh_dead_letter_has_room(queue->base.shard) &&
		wh_credit_covers(queue->base.shard->credit,
				 wh_cost_of(1, copied_bytes, bytes - copied_bytes)));
}

/* Fills the routing table's `found`, which stays empty if the exchange is missing. */
static void match(struct wh_shard *shard, const struct wh_queue_args *args, struct wh_bytes key,
		  struct wh_bytes property_bytes)
{
	uint64_t steps = shard->routes->steps;

	shard->routes->found.count = 0;
	if (!args->dead_letters)
		return;

	/* A vhost is removed only after its queues. */
	const struct wh_route_vhost *vhost = wh_idmap_get(&shard->routes->vhosts, args->vhost);
	struct wh_destination *exchange =
		wh_destination_named(&vhost->exchanges, wh_name_bytes(&args->dead_letter_exchange));
	struct wh_properties properties = wh_properties_trusted(property_bytes);

	properties.has_cc = true; /* there may be CC keys, and checking costs as much */
	if (exchange != NULL)
		wh_routes_match(shard->routes, exchange, key, &properties);
	wh_shard_take_steps(shard, (shard->routes->steps - steps) / ROUTE_STEPS_PER_STEP);
}

/* The same for a dead letter, without the queues in which it would close a cycle. */
static void match_letter(struct wh_shard *shard, const struct wh_queue_args *args,
			 struct wh_bytes key, struct wh_bytes properties)
{
	struct wh_vector *found = &shard->routes->found;
	size_t kept = 0;

	match(shard, args, key, properties);
	for (size_t at = 0; at < found->count; at++) {
		const struct wh_destination *queue = found->items[at];

		if (!wh_x_death_would_cycle(properties, queue->named.name))
			found->items[kept++] = found->items[at];
	}
	found->count = kept;
}

static struct wh_bytes key_of(const struct wh_message *message)
{
	struct wh_reader route = wh_reader_of(wh_message_route(message));

	wh_read_shortstr(&route);
	return wh_read_shortstr(&route);
}

/* Pays for a copy's own blob, which may share its body. The rest is paid when the copy is sent. */
static struct wh_message *pay_for_blob(struct wh_shard *shard, struct wh_message *copy)
{
	if (copy != NULL && copy->in_blob) {
		int64_t body_bytes = wh_message_blob(copy)->body == NULL ? copy->body_bytes : 0;

		wh_credit_use(shard->credit,
			      (struct wh_cost){ copy->properties_bytes + body_bytes });
	}
	return copy;
}

static struct wh_bytes letter_key(const struct wh_queue_args *args,
				  const struct wh_message *message)
{
	return args->has_dead_letter_key ? wh_name_bytes(&args->dead_letter_key) : key_of(message);
}

/* Makes a dead letter with these properties, addressed to the dead-letter exchange. */
static struct wh_message *make_addressed(struct wh_shard *shard, const struct wh_queue_args *args,
					 const struct wh_message *message,
					 struct wh_bytes properties, size_t queues)
{
	uint8_t buffer[WH_ROUTE_BYTES_MAX];
	struct wh_writer route = wh_writer_of(buffer, sizeof(buffer));

	wh_write_shortstr(&route, wh_name_bytes(&args->dead_letter_exchange));
	wh_write_shortstr(&route, letter_key(args, message));
	return pay_for_blob(shard, wh_message_derive(shard->ipc, message, wh_written(&route),
						     properties, queues));
}

/* As with RabbitMQ's plug-in, a negative x-delay says that the message has waited, and how long. */
static struct wh_message *copy_due_message(struct wh_shard *shard, const struct wh_message *message)
{
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));
	struct wh_message *copy =
		wh_message_with_entry(shard->ipc, message, WH_PROPERTY_HEADERS, "x-delay",
				      -(int64_t)wh_properties_delay_ms(&properties));

	if (copy != NULL)
		copy->redelivered = false;
	return pay_for_blob(shard, copy);
}

/* Uses the queue's current arguments, so that a policy can correct a wrong exchange or key. */
struct wh_message *wh_forward_copy(const struct wh_classic_queue *queue,
				   const struct wh_message *message)
{
	return queue->source != NULL ? make_addressed(queue->base.shard, queue->source->base.args,
						      message, wh_message_properties(message), 1)
				     : copy_due_message(queue->base.shard, message);
}

void wh_forward_match(const struct wh_classic_queue *queue, const struct wh_message *copy)
{
	if (queue->source != NULL)
		match_letter(queue->base.shard, queue->source->base.args, key_of(copy),
			     wh_message_properties(copy));
	else
		match(queue->base.shard, queue->base.args, key_of(copy),
		      wh_message_properties(copy));
}

/* Takes a dead letter, and sends it to the queues in `found`. Returns their shards. */
static uint64_t send_once(struct wh_classic_queue *queue, struct wh_message *letter)
{
	struct wh_shard *shard = queue->base.shard;
	/* The death may come from a background task's IPC message, which has no tenant. */
	uint32_t account = wh_queue_charge_heap(&queue->base);
	uint64_t shards = 0;

	for (size_t at = 0; at < shard->routes->found.count; at++) {
		wh_id target = wh_routes_found(shard->routes, at)->id;

		wh_publish_copy(shard->ipc, shard->credit, target, (struct wh_publisher){ 0 },
				letter);
		shards |= wh_bit(wh_id_core(target));
	}
	if (shards == 0)
		WH_COUNT_LOSS(&queue->base, unroutable);
	else
		wh_shard_take_steps(shard, shard->routes->found.count - 1);
	wh_message_destroy(shard->ipc, letter);
	wh_heap_charge(shard->heap, account);
	return shards;
}

/* Whether this iteration and the core's credit allow a copy for every queue in `found`. */
static bool has_room_for_all(const struct wh_shard *shard, const struct wh_message *letter)
{
	int64_t count = (int64_t)shard->routes->found.count;
	struct wh_cost cost = wh_copy_cost(letter);

	return count <= 1 ||
	       ((uint64_t)count <= WH_MAX(shard->steps_left, FEW_TARGETS) &&
		wh_cost_fits((struct wh_cost){ count * cost.memory, count * cost.disk },
			     shard->credit->left));
}

/* Returns the dead letter, with its targets in `found`, if it can be sent at once. It must not
 * overtake those in the spool. */
static struct wh_message *direct_letter(struct wh_classic_queue *queue,
					const struct wh_message *message,
					struct wh_bytes properties)
{
	struct wh_shard *shard = queue->base.shard;

	if (wh_classic_spooled(queue).count > 0)
		return NULL;
	match_letter(shard, queue->base.args, letter_key(queue->base.args, message), properties);

	struct wh_message *letter = make_addressed(shard, queue->base.args, message, properties,
						   shard->routes->found.count);

	if (letter == NULL || has_room_for_all(shard, letter))
		return letter;
	wh_message_destroy(shard->ipc, letter);
	return NULL;
}

bool wh_dead_letter_send(struct wh_classic_queue *queue, const struct wh_message *message,
			 enum wh_death reason, bool must_spool, uint64_t *shards)
{
	struct wh_shard *shard = queue->base.shard;
	const struct wh_queue_args *args = queue->base.args;

	if (!args->dead_letters) {
		*shards = 0;
		WH_COUNT_LOSS(&queue->base, deaths[WH_STRATEGY_DISABLED][reason]);
		return true;
	}

	enum wh_strategy strategy =
		args->at_least_once ? WH_STRATEGY_AT_LEAST_ONCE : WH_STRATEGY_AT_MOST_ONCE;
	struct wh_bytes properties = wh_x_death_add(shard, args, message, reason);
	struct wh_message *direct = must_spool || args->at_least_once
					    ? NULL
					    : direct_letter(queue, message, properties);
	struct wh_message *letter = direct;

	if (direct == NULL)
		letter = pay_for_blob(shard,
				      wh_message_derive(shard->ipc, message,
							wh_message_route(message), properties, 1));
	wh_heap_free(shard->heap, (void *)properties.data);
	if (letter == NULL)
		return false;
	*shards = direct != NULL ? send_once(queue, letter) : wh_bit(shard->ipc->self);
	if (direct == NULL)
		wh_spool_add(queue, letter);
	WH_COUNT_LOSS(&queue->base, deaths[strategy][reason]);
	return true;
}

void wh_classic_dead_letter_now(struct wh_classic_queue *queue, struct wh_message_ref ref,
				enum wh_death reason)
{
	uint64_t shards;

	if (wh_dead_letter_send(queue, wh_ref_message(ref), reason, false, &shards))
		wh_classic_discard(queue, ref, shards);
	else
		wh_deferred_add(queue, ref, reason);
}

/* Deferred messages died first, so their dead letters must go first. */
static bool may_dead_letter(const struct wh_classic_queue *queue, const struct wh_message *message)
{
	return (queue->deferred == NULL || !queue->base.args->dead_letters) &&
	       wh_dead_letter_is_affordable(queue, wh_message_total_bytes(message));
}

void wh_classic_dead_letter(struct wh_classic_queue *queue, struct wh_message_ref ref,
			    enum wh_death reason)
{
	if (may_dead_letter(queue, wh_ref_message(ref)))
		wh_classic_dead_letter_now(queue, ref, reason);
	else
		wh_deferred_add(queue, ref, reason);
}

/* A refused message that is itself a dead letter always goes through the spool. Its previous queue
 * acks it once this shard has synced, so it must be in this shard's WAL. And full queues that
 * refuse into each other multiply it, so it must be able to wait for memory. */
void wh_classic_dead_letter_refused(struct wh_classic_queue *queue,
				    const struct wh_message *message, bool is_dead_letter)
{
	struct wh_shard *shard = queue->base.shard;
	/* A queued message's position is aligned, so this one cannot take another's identity. */
	struct wh_message_list alone = { .next_position = WH_MSG_ALIGNMENT / 2 };
	uint64_t shards;

	if ((is_dead_letter || may_dead_letter(queue, message)) &&
	    wh_dead_letter_send(queue, message, WH_DEATH_MAXLEN, is_dead_letter, &shards)) {
		wh_message_drop(shard->ipc, message);
		return;
	}
	wh_message_list_append(&alone, shard->ipc, wh_run_of(message),
			       (struct wh_trailer){ WH_NEVER });

	struct wh_message_ref ref = wh_message_list_take(&alone, shard->heap);

	/* A list's chunk is many times what the publish has reserved. A flood could then take
	 * memory past the alarm, to where no dead letter may leave any more. */
	wh_ref_move_to_own_chunk(&ref, shard->heap);
	wh_deferred_add(queue, ref, WH_DEATH_MAXLEN);
}
