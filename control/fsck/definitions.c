/* Decodes the definitions, drops those that conflict or dangle, and makes up missing queues. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/fsck/private.h"
#include "control/meta/record.h"
#include "dataplane/amqp/frame.h"

struct resolver {
	struct wh_fsck *fsck;
	struct wh_idmap by_id; /* the latest definition with each store id */
	struct wh_namemap queues, exchanges, bindings;
};

static bool is_binding(const struct wh_method *method)
{
	return method->id == WH_QUEUE_BIND || method->id == WH_EXCHANGE_BIND;
}

static bool decode(struct wh_bytes text, struct wh_method *method)
{
	struct wh_reader reader = wh_reader_of(text);
	struct wh_bytes vhost = wh_read_shortstr(&reader);

	if (vhost.size == 0 || wh_method_decode(reader.left, method) != NULL)
		return false;
	method->virtual_host = vhost;
	return is_binding(method) || (method->durable && (method->id == WH_QUEUE_DECLARE ||
							  method->id == WH_EXCHANGE_DECLARE));
}

/* Drops a definition that is intact, but that no broker would start with. */
static void reject(struct resolver *resolver, struct wh_fsck_definition *definition,
		   const char *why)
{
	definition->why_dropped = why;
	if (!resolver->fsck->is_rebuilt)
		wh_fsck_add_damage(resolver->fsck, (struct wh_wal_position){ 0 },
				   "a definition cannot be made");
}

static struct wh_fsck_definition *add(struct resolver *resolver, uint64_t store_id,
				      struct wh_bytes text)
{
	struct wh_heap *heap = resolver->fsck->heap;
	struct wh_fsck_definition *definition = wh_heap_alloc(heap, sizeof(*definition));
	struct wh_bytes table;

	*definition = (struct wh_fsck_definition){ store_id, text };
	wh_vector_push(&resolver->fsck->definitions, heap, definition);
	wh_idmap_put(&resolver->by_id, heap, store_id, definition);
	/* Meta records, such as users and policies, are left for the broker to check. */
	if (wh_meta_record_decode(text, &table) == 0 && !decode(text, &definition->method)) {
		definition->method = (struct wh_method){ WH_NO_METHOD };
		reject(resolver, definition, "it makes no sense");
	}
	return definition;
}

static int by_id(const void *a, const void *b)
{
	const struct wh_fsck_definition *first = *(void *const *)a, *second = *(void *const *)b;

	return (first->store_id > second->store_id) - (first->store_id < second->store_id);
}

static void sort(struct wh_vector *all)
{
	if (all->count > 0)
		qsort(all->items, all->count, sizeof(void *), by_id);
}

/* Prefixes a name with its vhost, so that one map serves all vhosts. */
static struct wh_bytes scoped_name(const struct resolver *resolver, struct wh_bytes vhost,
				   struct wh_bytes name)
{
	size_t bytes = 1 + vhost.size + name.size;
	struct wh_writer writer = wh_writer_of(wh_heap_alloc(resolver->fsck->heap, bytes), bytes);

	wh_write_shortstr(&writer, vhost);
	wh_write_bytes(&writer, name);
	return wh_written(&writer);
}

/* Called from newest to oldest. Names collide only if the older definition's UNDEFINE is lost. */
static void register_name(struct resolver *resolver, struct wh_namemap *map,
			  struct wh_fsck_definition *definition, struct wh_bytes name)
{
	definition->named.name = name;
	if (wh_namemap_get(map, name) != NULL)
		reject(resolver, definition, "a newer one has taken its place");
	else
		wh_namemap_add(map, resolver->fsck->heap, &definition->named);
}

/* A queue or exchange that is newer than the binding only shares the name of the bound one. */
static bool predates(const struct resolver *resolver, const struct wh_namemap *map,
		     struct wh_bytes name, const struct wh_fsck_definition *binding)
{
	struct wh_named *named =
		wh_namemap_get(map, scoped_name(resolver, binding->method.virtual_host, name));

	return named != NULL && WH_CONTAINER_OF(named, struct wh_fsck_definition, named)->store_id <
					binding->store_id;
}

static bool exchange_predates(const struct resolver *resolver, struct wh_bytes name,
			      const struct wh_fsck_definition *binding)
{
	return wh_bytes_start_with(name, wh_text("amq.")) ||
	       predates(resolver, &resolver->exchanges, name, binding);
}

static void validate_binding(struct resolver *resolver, struct wh_fsck_definition *binding)
{
	const struct wh_method *method = &binding->method;

	if (!exchange_predates(resolver, method->exchange, binding))
		binding->why_dropped = "its source is lost";
	else if (method->id == WH_QUEUE_BIND
			 ? !predates(resolver, &resolver->queues, method->queue, binding)
			 : !exchange_predates(resolver, method->destination, binding))
		binding->why_dropped = "its destination is lost";
	else
		register_name(resolver, &resolver->bindings, binding, binding->text);
}

static void register_names(struct resolver *resolver)
{
	for (size_t at = resolver->fsck->definitions.count; at-- > 0;) {
		struct wh_fsck_definition *definition = resolver->fsck->definitions.items[at];
		const struct wh_method *method = &definition->method;

		if (method->id == WH_EXCHANGE_DECLARE)
			register_name(
				resolver, &resolver->exchanges, definition,
				scoped_name(resolver, method->virtual_host, method->exchange));
		if (method->id == WH_QUEUE_DECLARE)
			register_name(resolver, &resolver->queues, definition,
				      scoped_name(resolver, method->virtual_host, method->queue));
	}
}

static struct wh_bytes placeholder_text(struct resolver *resolver, uint64_t store_id,
					uint8_t priority_max)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX], table[256];
	struct wh_writer encoded = wh_writer_of(frame, sizeof(frame));
	struct wh_writer arguments = wh_writer_of(table, sizeof(table));
	struct wh_writer text =
		wh_writer_of(wh_heap_alloc(resolver->fsck->heap, sizeof(frame)), sizeof(frame));
	struct wh_bytes vhost = wh_text("/");
	char name[64];

	snprintf(name, sizeof(name), "salvaged-%" PRIu64, store_id);
	for (unsigned attempt = 2;
	     wh_namemap_get(&resolver->queues, scoped_name(resolver, vhost, wh_text(name))) != NULL;
	     attempt++)
		snprintf(name, sizeof(name), "salvaged-%" PRIu64 "-%u", store_id, attempt);
	if (wh_index_find(&resolver->fsck->index,
			  wh_special_subqueue_id(store_id, WH_SUBQUEUE_STREAM)) != NULL)
		wh_write_string(wh_entry(&arguments, "x-queue-type"), wh_text("stream"));
	else if (priority_max > 0)
		wh_write_integer(wh_entry(&arguments, "x-max-priority"), priority_max);
	/* The spool's destination is lost too, so its dead letters go back to the queue itself. */
	if (wh_index_find(&resolver->fsck->index,
			  wh_special_subqueue_id(store_id, WH_SUBQUEUE_SPOOL)) != NULL) {
		wh_write_string(wh_entry(&arguments, "x-dead-letter-exchange"), wh_text(""));
		wh_write_string(wh_entry(&arguments, "x-dead-letter-routing-key"), wh_text(name));
	}
	wh_method_encode(&encoded, 0,
			 &(struct wh_method){ WH_QUEUE_DECLARE, .queue = wh_text(name),
					      .durable = true,
					      .arguments = wh_written(&arguments) });
	wh_write_shortstr(&text, vhost);
	wh_write_bytes(&text, wh_bytes_of(frame + WH_FRAME_HEAD_BYTES,
					  wh_written(&encoded).size - WH_FRAME_OVERHEAD));
	return wh_written(&text);
}

static bool has_record(const struct wh_index_subqueue *subqueue)
{
	const struct wh_extent *extent = wh_extent_seek(subqueue, 0);

	while (extent != NULL && extent->bytes == 0)
		extent = wh_extent_next(subqueue, extent);
	return extent != NULL;
}

/* Adds a placeholder queue if a subqueue has readable records but no queue. */
static void ensure_queue(struct resolver *resolver, const struct wh_index_subqueue *subqueue)
{
	uint64_t store_id = wh_subqueue_store_id(subqueue->id);
	struct wh_fsck_definition *existing = wh_idmap_get(&resolver->by_id, store_id);
	uint8_t priority_max = UINT8_MAX;

	if ((existing != NULL && wh_fsck_is_queue(existing)) || !has_record(subqueue))
		return;
	/* Two definitions cannot share a store id, and the messages matter more. */
	if (existing != NULL && existing->why_dropped == NULL)
		reject(resolver, existing, "its key is that of a queue");
	while (priority_max > 0 && wh_index_find(&resolver->fsck->index,
						 wh_subqueue_id(store_id, priority_max)) == NULL)
		priority_max--;
	add(resolver, store_id, placeholder_text(resolver, store_id, priority_max))
		->is_placeholder = true;
}

void wh_fsck_resolve_definitions(struct wh_fsck *fsck)
{
	struct wh_namemap names = { .secret = fsck->index.store };
	struct resolver resolver = { fsck, .queues = names, .exchanges = names, .bindings = names };

	WH_LIST_FOR_EACH(link, &fsck->index.definitions) {
		const struct wh_index_definition *stored =
			WH_CONTAINER_OF(link, struct wh_index_definition, link);

		add(&resolver, stored->store_id, stored->text);
	}
	sort(&fsck->definitions);
	register_names(&resolver);
	/* If the store recovers, the broker itself drops the bindings that lack an end. */
	for (size_t at = fsck->definitions.count; fsck->is_rebuilt && at-- > 0;) {
		struct wh_fsck_definition *definition = fsck->definitions.items[at];

		if (is_binding(&definition->method))
			validate_binding(&resolver, definition);
	}
	WH_LIST_FOR_EACH(link, &fsck->index.subqueues)
		ensure_queue(&resolver, WH_CONTAINER_OF(link, struct wh_index_subqueue, link));
	sort(&fsck->definitions);
}
