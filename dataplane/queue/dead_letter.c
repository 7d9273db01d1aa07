/* Makes the copy of a message that goes to its queue's dead-letter exchange, and routes it: because
 * the message is dead, or because the queue is a holder and the message is due. */
#include "dataplane/queue/dead_letter.h"

#include "dataplane/amqp/table.h"
#include "dataplane/message/publish.h"

#define STARVED_US (100 * WH_MILLISECOND_US)
#define ROUTE_STEPS_PER_STEP 16
#define FEW_TARGETS 16 /* which cost no more than the death itself, and need no steps */

bool wh_shard_may_send(struct wh_shard *shard, struct wh_cost cost)
{
	return shard->ipc->congested == 0 && !shard->is_backlogged &&
	       !wh_journal_is_backlogged(&shard->journal) && wh_credit_covers(shard->credit, cost);
}

uint64_t wh_shard_retry_us(const struct wh_shard *shard)
{
	return shard->now_us + (wh_shard_is_starved(shard) ? STARVED_US : 1);
}

uint64_t wh_forward_retry_us(const struct wh_shard *shard)
{
	return shard->now_us + (wh_shard_is_refused(shard) ? STARVED_US : 1);
}

bool wh_queue_admits_letter(struct wh_shard *shard, const struct wh_shard_queue *queue,
			    size_t bytes)
{
	size_t copied_bytes = WH_MIN(bytes, WH_SMALL_CONTENT_MAX);

	return !wh_queue_args(queue)->dead_letters ||
	       (wh_shard_has_room_for_letter(shard) &&
		wh_credit_covers(shard->credit, wh_cost_of(1, copied_bytes, bytes - copied_bytes)));
}

/* Fills the routing table's `found`, which stays empty if the exchange is missing. */
static void match(struct wh_shard *shard, const struct wh_queue_args *rules, struct wh_bytes key,
		  struct wh_bytes property_bytes)
{
	uint64_t steps = shard->routes->steps;

	shard->routes->found.count = 0;
	if (!rules->dead_letters)
		return;

	/* A virtual host goes after its queues. */
	const struct wh_route_host *host = wh_idmap_get(&shard->routes->hosts, rules->host);
	struct wh_destination *exchange =
		wh_destination_named(&host->exchanges, wh_name_bytes(&rules->dead_letter_exchange));
	struct wh_properties properties = wh_properties_trusted(property_bytes);

	properties.has_copies = true; /* there may be some, and finding out takes as long */
	if (exchange != NULL)
		wh_routes_match(shard->routes, exchange, key, &properties);
	wh_shard_take_steps(shard, (shard->routes->steps - steps) / ROUTE_STEPS_PER_STEP);
}

static void leave_out_cycles(struct wh_vector *found, struct wh_bytes properties)
{
	size_t kept = 0;

	for (size_t at = 0; at < found->count; at++) {
		const struct wh_destination *queue = found->items[at];

		if (!wh_would_cycle(properties, queue->named.name))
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

/* What a copy takes in a blob of its own is paid here, and the rest as it is sent. */
static struct wh_message *paid_for(struct wh_shard *shard, const struct wh_message *message,
				   struct wh_message *copy)
{
	if (copy != NULL && copy->in_blob)
		wh_credit_use(shard->credit,
			      (struct wh_cost){ (int64_t)(copy->properties_bytes +
							  wh_derived_bytes(message)) });
	return copy;
}

static struct wh_bytes letter_key(const struct wh_queue_args *rules,
				  const struct wh_message *message)
{
	return rules->has_dead_letter_key ? wh_name_bytes(&rules->dead_letter_key)
					  : key_of(message);
}

static void match_letter(struct wh_shard *shard, const struct wh_queue_args *rules,
			 struct wh_bytes key, struct wh_bytes properties)
{
	match(shard, rules, key, properties);
	leave_out_cycles(&shard->routes->found, properties);
}

/* The dead letter with these properties, for so many queues. */
static struct wh_message *address(struct wh_shard *shard, const struct wh_queue_args *rules,
				  const struct wh_message *message, struct wh_bytes properties,
				  size_t queues)
{
	uint8_t buffer[WH_ROUTE_BYTES_MAX];
	struct wh_writer route = wh_writer_of(buffer, sizeof(buffer));

	wh_write_shortstr(&route, wh_name_bytes(&rules->dead_letter_exchange));
	wh_write_shortstr(&route, letter_key(rules, message));
	return paid_for(
		shard, message,
		wh_message_derive(shard->ipc, message, wh_written(&route), properties, queues));
}

/* As with RabbitMQ's plug-in, a negative x-delay tells that it has waited, and for how long. */
static struct wh_message *release(struct wh_shard *shard, const struct wh_message *message)
{
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));
	struct wh_message *copy =
		wh_message_with_entry(shard->ipc, message, WH_PROPERTY_HEADERS, "x-delay",
				      -(int64_t)wh_properties_delay_ms(&properties));

	if (copy != NULL)
		copy->redelivered = false;
	return paid_for(shard, message, copy);
}

/* The rules are those of this moment, so a policy can mend a wrong exchange or key. */
struct wh_message *wh_onward_copy(struct wh_shard *shard, const struct wh_shard_queue *queue,
				  const struct wh_message *message)
{
	return queue->source != NULL ? address(shard, wh_queue_args(queue->source), message,
					       wh_message_properties(message), 1)
				     : release(shard, message);
}

void wh_onward_match(struct wh_shard *shard, const struct wh_shard_queue *queue,
		     const struct wh_message *copy)
{
	if (queue->source != NULL)
		match_letter(shard, wh_queue_args(queue->source), key_of(copy),
			     wh_message_properties(copy));
	else
		match(shard, queue->rules, key_of(copy), wh_message_properties(copy));
}

/* Takes a dead letter, and sends it to the queues in `found`. Returns their shards. */
static uint64_t send_once(struct wh_shard *shard, struct wh_shard_queue *queue,
			  struct wh_message *letter)
{
	/* The mail that caused the death may be from a chore, which is no tenant's. */
	uint32_t account = wh_queue_charge_heap(queue);
	uint64_t shards = 0;

	for (size_t at = 0; at < shard->routes->found.count; at++) {
		wh_id target = wh_routes_found(shard->routes, at)->id;

		wh_publish_copy(shard->ipc, shard->credit, target, (struct wh_publisher){ 0 },
				letter);
		shards |= wh_bit(wh_id_core(target));
	}
	if (shards == 0)
		WH_COUNT_LOSS(queue, unroutable);
	else
		wh_shard_take_steps(shard, shard->routes->found.count - 1);
	wh_message_destroy(shard->ipc, letter);
	wh_heap_charge(shard->heap, account);
	return shards;
}

/* Whether this turn and the core's credit have room for a letter's copies for all that are found.
 */
static bool has_room_for_all(const struct wh_shard *shard, const struct wh_message *letter)
{
	int64_t count = (int64_t)shard->routes->found.count;
	struct wh_cost cost = wh_copy_cost(letter);

	return count <= 1 ||
	       ((uint64_t)count <= WH_MAX(shard->steps_left, FEW_TARGETS) &&
		wh_cost_fits((struct wh_cost){ count * cost.memory, count * cost.disk },
			     shard->credit->left));
}

/* The letter, with its targets in `found`, if it can go at once. It does not overtake the spool. */
static struct wh_message *direct_letter(struct wh_shard *shard, struct wh_shard_queue *queue,
					const struct wh_message *message,
					struct wh_bytes properties)
{
	if (wh_queue_spooled(queue).count > 0)
		return NULL;
	match_letter(shard, queue->rules, letter_key(queue->rules, message), properties);

	struct wh_message *letter =
		address(shard, queue->rules, message, properties, shard->routes->found.count);

	if (letter == NULL || has_room_for_all(shard, letter))
		return letter;
	wh_message_destroy(shard->ipc, letter);
	return NULL;
}

static enum wh_strategy strategy_of(const struct wh_shard_queue *queue)
{
	if (queue->rules == NULL || !queue->rules->dead_letters)
		return WH_STRATEGY_DISABLED;
	return queue->rules->at_least_once ? WH_STRATEGY_AT_LEAST_ONCE : WH_STRATEGY_AT_MOST_ONCE;
}

static bool make_letter(struct wh_shard *shard, struct wh_shard_queue *queue,
			const struct wh_message *message, enum wh_death reason, bool spools,
			uint64_t *shards)
{
	struct wh_bytes properties =
		wh_properties_after_death(shard, queue->rules, message, reason);
	struct wh_message *direct =
		spools ? NULL : direct_letter(shard, queue, message, properties);
	struct wh_message *letter = direct;

	if (direct == NULL)
		letter = paid_for(shard, message,
				  wh_message_derive(shard->ipc, message, wh_message_route(message),
						    properties, 1));
	wh_heap_free(shard->heap, (void *)properties.data);
	if (letter == NULL)
		return false;
	*shards = direct != NULL ? send_once(shard, queue, letter) : wh_bit(shard->ipc->self);
	if (direct == NULL)
		wh_spool_add(shard, queue, letter);
	WH_COUNT_LOSS(queue, deaths[strategy_of(queue)][reason]);
	return true;
}

bool wh_dead_letter(struct wh_shard *shard, struct wh_shard_queue *queue,
		    const struct wh_message *message, enum wh_death reason, uint64_t *shards)
{
	enum wh_strategy strategy = strategy_of(queue);

	if (strategy != WH_STRATEGY_DISABLED)
		return make_letter(shard, queue, message, reason,
				   strategy == WH_STRATEGY_AT_LEAST_ONCE, shards);
	*shards = 0;
	WH_COUNT_LOSS(queue, deaths[strategy][reason]);
	return true;
}

void wh_queue_bury_at_once(struct wh_shard *shard, struct wh_shard_queue *queue,
			   struct wh_place place, enum wh_death reason)
{
	uint64_t shards;

	if (wh_dead_letter(shard, queue, wh_place_message(place), reason, &shards))
		wh_queue_discard(shard, queue, place, shards);
	else
		wh_queue_defer(shard, queue, place, reason);
}

/* Those that are deferred died first. */
static bool may_bury(struct wh_shard *shard, const struct wh_shard_queue *queue,
		     const struct wh_message *message)
{
	return (queue->deferred == NULL || !wh_queue_args(queue)->dead_letters) &&
	       wh_queue_admits_letter(shard, queue, wh_message_weight(message));
}

void wh_queue_bury(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		   enum wh_death reason)
{
	if (may_bury(shard, queue, wh_place_message(place)))
		wh_queue_bury_at_once(shard, queue, place, reason);
	else
		wh_queue_defer(shard, queue, place, reason);
}

/* A dead letter that is refused goes on by way of the spool. Its last queue forgets it once this
 * shard has synced, so it must be in this shard's log. And full queues that refuse into each other
 * multiply it, so it must be able to wait for memory. */
void wh_queue_bury_refused(struct wh_shard *shard, struct wh_shard_queue *queue,
			   const struct wh_message *message, bool is_dead_letter)
{
	struct wh_backlog alone = { 0 };
	uint64_t shards;

	if (is_dead_letter && queue->rules->dead_letters
		    ? make_letter(shard, queue, message, WH_DEATH_MAXLEN, true, &shards)
		    : may_bury(shard, queue, message) &&
			      wh_dead_letter(shard, queue, message, WH_DEATH_MAXLEN, &shards)) {
		wh_message_drop(shard->ipc, message);
		return;
	}
	wh_backlog_append_one(&alone, shard->ipc, message, (struct wh_trailer){ WH_NEVER });
	wh_queue_defer(shard, queue, wh_backlog_take(&alone, shard->heap), WH_DEATH_MAXLEN);
}
