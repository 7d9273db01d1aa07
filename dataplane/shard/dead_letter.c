/* Makes the copy of a message that goes to its queue's dead-letter exchange, and routes it: because
 * the message is dead, or because the queue is a holder and the message is due. */
#include "dataplane/shard/dead_letter.h"

#include "dataplane/amqp/table.h"
#include "dataplane/mail/publish.h"

/* A dead letter is larger than its message, so it has to wait for memory and for disk space. But
 * one from the log goes back to the log, which frees memory if they go one at a time. */
bool wh_shard_has_room_for_letter(const struct wh_shard *shard, bool is_logged)
{
	return shard->journal.disk_level != WH_DISK_EXHAUSTED &&
	       (shard->memory_level != WH_MEMORY_EXHAUSTED ||
		(is_logged && !wh_journal_has_late_drops(&shard->journal)));
}

/* Fills the routing table's `found`, which stays empty if the exchange is missing. */
static void match(struct wh_shard *shard, const struct wh_queue_rules *rules, struct wh_bytes key,
		  struct wh_bytes property_bytes)
{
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

/* The dead letter with these properties, whose targets are then in `found`. */
static struct wh_message *address(struct wh_shard *shard, const struct wh_queue_rules *rules,
				  const struct wh_message *message, struct wh_bytes properties)
{
	struct wh_bytes key = rules->has_dead_letter_key ? wh_name_bytes(&rules->dead_letter_key)
							 : key_of(message);
	uint8_t buffer[WH_ROUTE_BYTES_MAX];
	struct wh_writer route = wh_writer_of(buffer, sizeof(buffer));

	match(shard, rules, key, properties);
	leave_out_cycles(&shard->routes->found, properties);
	wh_write_shortstr(&route, wh_name_bytes(&rules->dead_letter_exchange));
	wh_write_shortstr(&route, key);
	return wh_message_derive(shard->post, message, wh_written(&route), properties,
				 shard->routes->found.count);
}

/* As with RabbitMQ's plug-in, a negative x-delay tells that it has waited, and for how long. */
static struct wh_message *release(struct wh_shard *shard, const struct wh_queue_rules *rules,
				  const struct wh_message *message)
{
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));
	struct wh_message *copy =
		wh_message_with_entry(shard->post, message, WH_PROPERTY_HEADERS, "x-delay",
				      -(int64_t)wh_properties_delay_ms(&properties));

	if (copy != NULL) {
		copy->redelivered = false;
		match(shard, rules, key_of(copy), wh_message_properties(copy));
	}
	return copy;
}

struct wh_message *wh_onward_copy(struct wh_shard *shard, const struct wh_shard_queue *queue,
				  const struct wh_message *message)
{
	/* The rules are those of this moment, so a policy can mend a wrong exchange or key. */
	return queue->source != NULL ? address(shard, wh_queue_rules(queue->source), message,
					       wh_message_properties(message))
				     : release(shard, queue->rules, message);
}

uint64_t wh_send_once(struct wh_shard *shard, struct wh_shard_queue *queue,
		      struct wh_message *letter)
{
	uint64_t shards = 0;

	for (size_t at = 0; at < shard->routes->found.count; at++) {
		wh_id target = wh_routes_found(shard->routes, at)->id;

		wh_publish_copy(shard->post, target, (struct wh_publisher){ 0 }, letter);
		shards |= wh_bit(wh_id_core(target));
	}
	if (shards == 0)
		WH_COUNT_LOSS(queue, unroutable);
	wh_message_destroy(shard->post, letter);
	return shards;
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
	struct wh_message *letter =
		spools ? wh_message_derive(shard->post, message, wh_message_route(message),
					   properties, 1)
		       : address(shard, queue->rules, message, properties);

	wh_heap_free(shard->heap, (void *)properties.data);
	if (letter == NULL)
		return false;
	*shards = spools ? wh_bit(shard->post->self) : wh_send_once(shard, queue, letter);
	if (spools)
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

void wh_queue_bury(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		   enum wh_death reason)
{
	uint64_t shards;

	if (wh_dead_letter(shard, queue, wh_place_message(place), reason, &shards))
		wh_queue_discard(shard, queue, place, shards);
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
		    : wh_dead_letter(shard, queue, message, WH_DEATH_MAXLEN, &shards)) {
		wh_message_drop(shard->post, message);
		return;
	}
	wh_backlog_append_one(&alone, shard->post, message, (struct wh_trailer){ WH_NEVER });
	wh_queue_defer(shard, queue, wh_backlog_take(&alone, shard->heap), WH_DEATH_MAXLEN);
}
