#include "control/fsck/definitions.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/meta/record.h"
#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/table.h"

struct sorting {
	struct wh_survey *survey;
	struct wh_vector all;
	struct wh_idmap by_key; /* the latest with each */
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

/* For one that no broker would start with, although its checksum holds. */
static void refuse(struct sorting *sorting, struct wh_ctl_definition *definition, const char *why)
{
	definition->why_dropped = why;
	if (!sorting->survey->is_rebuilt)
		wh_damages_add(&sorting->survey->damages, (struct wh_wal_position){ 0 },
			       "a definition cannot be made");
}

static struct wh_ctl_definition *add(struct sorting *sorting, uint64_t key, struct wh_bytes text)
{
	struct wh_heap *heap = sorting->survey->heap;
	struct wh_ctl_definition *definition = wh_heap_alloc(heap, sizeof(*definition));
	struct wh_bytes table;

	*definition = (struct wh_ctl_definition){ key, text };
	wh_vector_push(&sorting->all, heap, definition);
	if (wh_idmap_get(&sorting->by_key, key) != NULL)
		wh_idmap_remove(&sorting->by_key, heap, key);
	wh_idmap_put(&sorting->by_key, heap, key, definition);
	/* Users, policies and the like are the broker's to fit together. */
	if (wh_meta_record_decode(text, &table) == 0 && !decode(text, &definition->method)) {
		definition->method = (struct wh_method){ WH_NO_METHOD };
		refuse(sorting, definition, "it makes no sense");
	}
	return definition;
}

static int by_key(const void *a, const void *b)
{
	const struct wh_ctl_definition *first = *(void *const *)a, *second = *(void *const *)b;

	return (first->key > second->key) - (first->key < second->key);
}

static void sort(struct wh_vector *all)
{
	if (all->count > 0)
		qsort(all->items, all->count, sizeof(void *), by_key);
}

/* A name that tells namesakes in different virtual hosts apart. */
static struct wh_bytes qualified(const struct sorting *sorting, struct wh_bytes vhost,
				 struct wh_bytes name)
{
	size_t bytes = 1 + vhost.size + name.size;
	struct wh_writer writer = wh_writer_of(wh_heap_alloc(sorting->survey->heap, bytes), bytes);

	wh_write_shortstr(&writer, vhost);
	wh_write_bytes(&writer, name);
	return wh_written(&writer);
}

/* Two have one name only if the record of the older one's deletion is lost. */
static void claim(struct sorting *sorting, struct wh_namemap *map,
		  struct wh_ctl_definition *definition, struct wh_bytes name)
{
	definition->named.name = name;
	if (wh_namemap_get(map, name) != NULL)
		refuse(sorting, definition, "a newer one has taken its place");
	else
		wh_namemap_add(map, sorting->survey->heap, &definition->named);
}

/* One that is younger than the binding is a namesake of the one that was bound. */
static bool was_there(const struct sorting *sorting, const struct wh_namemap *map,
		      struct wh_bytes name, const struct wh_ctl_definition *binding)
{
	struct wh_named *named =
		wh_namemap_get(map, qualified(sorting, binding->method.virtual_host, name));

	return named != NULL &&
	       WH_CONTAINER_OF(named, struct wh_ctl_definition, named)->key < binding->key;
}

static bool exchange_was_there(const struct sorting *sorting, struct wh_bytes name,
			       const struct wh_ctl_definition *binding)
{
	return wh_bytes_start_with(name, wh_text("amq.")) ||
	       was_there(sorting, &sorting->exchanges, name, binding);
}

static void vet_binding(struct sorting *sorting, struct wh_ctl_definition *binding)
{
	const struct wh_method *method = &binding->method;

	if (!exchange_was_there(sorting, method->exchange, binding))
		binding->why_dropped = "its source is lost";
	else if (method->id == WH_QUEUE_BIND
			 ? !was_there(sorting, &sorting->queues, method->queue, binding)
			 : !exchange_was_there(sorting, method->destination, binding))
		binding->why_dropped = "its destination is lost";
	else
		claim(sorting, &sorting->bindings, binding, binding->text);
}

static void claim_names(struct sorting *sorting)
{
	for (size_t at = sorting->all.count; at-- > 0;) {
		struct wh_ctl_definition *definition = sorting->all.items[at];

		if (definition->method.id == WH_EXCHANGE_DECLARE)
			claim(sorting, &sorting->exchanges, definition,
			      qualified(sorting, definition->method.virtual_host,
					definition->method.exchange));
		if (definition->method.id == WH_QUEUE_DECLARE)
			claim(sorting, &sorting->queues, definition,
			      qualified(sorting, definition->method.virtual_host,
					definition->method.queue));
	}
}

static struct wh_bytes stand_in_text(struct sorting *sorting, uint64_t key, uint8_t priority_max)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX], table[256];
	struct wh_writer encoded = wh_writer_of(frame, sizeof(frame));
	struct wh_writer arguments = wh_writer_of(table, sizeof(table));
	struct wh_writer text =
		wh_writer_of(wh_heap_alloc(sorting->survey->heap, sizeof(frame)), sizeof(frame));
	struct wh_bytes vhost = wh_text("/");
	char name[64];

	snprintf(name, sizeof(name), "salvaged-%" PRIu64, key);
	for (unsigned attempt = 2;
	     wh_namemap_get(&sorting->queues, qualified(sorting, vhost, wh_text(name))) != NULL;
	     attempt++)
		snprintf(name, sizeof(name), "salvaged-%" PRIu64 "-%u", key, attempt);
	if (priority_max > 0)
		wh_write_integer(wh_entry(&arguments, "x-max-priority"), priority_max);
	/* Where its dead letters were to go is lost too, so they join its messages. */
	if (wh_idmap_get(&sorting->survey->catalog.subqueues_by_key,
			 wh_nth_subqueue_id(key, WH_SPOOL_SUBQUEUE)) != NULL) {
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

static void adopt(struct sorting *sorting, const struct wh_index_subqueue *subqueue)
{
	const struct wh_idmap *subqueues = &sorting->survey->catalog.subqueues_by_key;
	uint64_t key = wh_subqueue_store_id(subqueue->key);
	struct wh_ctl_definition *holder = wh_idmap_get(&sorting->by_key, key);
	uint8_t priority_max = UINT8_MAX;

	if ((holder != NULL && wh_ctl_definition_is(holder, WH_QUEUE_DECLARE)) ||
	    !has_record(subqueue))
		return;
	/* A store cannot have two definitions with one key, and messages matter more. */
	if (holder != NULL && holder->why_dropped == NULL)
		refuse(sorting, holder, "its key is that of a queue");
	while (priority_max > 0 &&
	       wh_idmap_get(subqueues, wh_subqueue_id(key, priority_max)) == NULL)
		priority_max--;
	add(sorting, key, stand_in_text(sorting, key, priority_max))->is_stand_in = true;
}

struct wh_vector wh_ctl_definitions_of(struct wh_survey *survey)
{
	struct wh_namemap names = { .secret = survey->catalog.store };
	struct sorting sorting = { survey, .queues = names, .exchanges = names, .bindings = names };

	WH_LIST_FOR_EACH(link, &survey->catalog.definitions) {
		const struct wh_index_definition *stored =
			WH_CONTAINER_OF(link, struct wh_index_definition, link);

		add(&sorting, stored->store_id, stored->text);
	}
	sort(&sorting.all);
	claim_names(&sorting);
	/* What a broker would start with is the broker's to judge. */
	for (size_t at = sorting.all.count; survey->is_rebuilt && at-- > 0;) {
		struct wh_ctl_definition *definition = sorting.all.items[at];

		if (is_binding(&definition->method))
			vet_binding(&sorting, definition);
	}
	WH_LIST_FOR_EACH(link, &survey->catalog.subqueues)
		adopt(&sorting, WH_CONTAINER_OF(link, struct wh_index_subqueue, link));
	sort(&sorting.all);
	return sorting.all;
}
