#include "control/meta/position.h"

#include "control/meta/persist.h"

#define KEY_BYTES_MAX (sizeof(wh_id) + WH_SHORTSTR_MAX)
#define RETRY_US (100 * WH_MILLISECOND_US)

static struct wh_bytes write_key(uint8_t *key, const struct wh_meta_queue *queue,
				 struct wh_bytes name)
{
	wh_copy(wh_put_be64(key, queue->resource.id), name);
	return wh_bytes_of(key, sizeof(wh_id) + name.size);
}

struct wh_meta_position *wh_meta_position_find(const struct wh_meta_queue *queue,
					       struct wh_bytes name)
{
	uint8_t key[KEY_BYTES_MAX];
	struct wh_named *named =
		wh_namemap_get(&queue->meta->positions_by_name, write_key(key, queue, name));

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_meta_position, key) : NULL;
}

/* The new definition is appended first. If a crash leaves the old one too, the newer wins. */
static void store(struct wh_meta_position *position)
{
	const struct wh_meta_queue *queue = position->queue;
	uint8_t buffer[WH_META_SMALL_TABLE_BYTES];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));
	uint64_t old_id = position->store_id;

	wh_timer_stop(&position->timer);
	if (queue->resource.store_id == 0 || wh_store_is_closed(queue->meta->store))
		return;
	wh_write_integer(wh_entry(&table, "queue"), (int64_t)queue->resource.store_id);
	wh_write_string(wh_entry(&table, "name"), position->name);
	wh_write_integer(wh_entry(&table, "offset"), (int64_t)position->state.offset);
	wh_write_integer(wh_entry(&table, "overtaken"), (int64_t)position->state.overtaken);
	position->store_id =
		wh_meta_persist_table(queue->meta, WH_META_POSITION, wh_written(&table));
	wh_meta_unpersist(queue->meta, old_id);
}

/* A position has one record on its way at a time, so a slow disk does not make them pile up. */
static void store_soon(struct wh_meta_position *position)
{
	struct wh_control_base *base = position->queue->meta->base;

	if (base->is_stopping || !wh_meta_is_uncommitted(position->queue->meta, position->store_id))
		store(position);
	else if (!wh_timer_running(&position->timer))
		wh_timer_set(&base->wheel, &position->timer, base->now_us + RETRY_US);
}

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	(void)now_us;
	store_soon(WH_CONTAINER_OF(timer, struct wh_meta_position, timer));
}

void wh_meta_position_flush(struct wh_meta_position *position)
{
	if (wh_timer_running(&position->timer))
		store(position);
}

static void tell_shard(struct wh_meta_position *position, uint64_t offset, uint64_t overtaken)
{
	struct wh_msg_position *state = &position->state;

	state->offset = offset;
	state->overtaken = overtaken;
	state->generation++;
	WH_SEND(position->queue->meta->ipc, wh_id_core(state->id), WH_MSG_SET_POSITION, *state);
}

static struct wh_meta_position *add(struct wh_meta_queue *queue, struct wh_bytes name)
{
	struct wh_meta *meta = queue->meta;
	wh_id id = wh_control_new_id(meta->base, wh_id_core(queue->resource.id));

	wh_tenant_charge(meta->admission, &queue->resource.vhost->tenant);

	struct wh_meta_position *position =
		wh_heap_alloc(meta->heap, sizeof(*position) + sizeof(wh_id) + name.size);

	*position =
		(struct wh_meta_position){ .queue = queue, .state = { id, queue->resource.id } };
	position->key.name = write_key(position->storage, queue, name);
	position->name = wh_bytes_from(position->key.name, sizeof(wh_id));
	wh_timer_init(&position->timer, on_timer);
	wh_namemap_add(&meta->positions_by_name, meta->heap, &position->key);
	wh_idmap_put(&meta->positions_by_id, meta->heap, id, position);
	wh_registry_add(&meta->positions, &position->registry_link);
	wh_list_append(&queue->positions, &position->link);
	queue->position_count++;
	return position;
}

struct wh_meta_position *wh_meta_position_create(struct wh_meta_queue *queue, struct wh_bytes name)
{
	struct wh_meta_position *position = add(queue, name);

	tell_shard(position, WH_NO_OFFSET, 0);
	return position;
}

void wh_meta_position_move(struct wh_meta_position *position, uint64_t offset)
{
	tell_shard(position, offset, 0);
	store(position);
}

void wh_meta_position_on_report(struct wh_meta *meta, const struct wh_msg_position *msg)
{
	struct wh_meta_position *position = wh_idmap_get(&meta->positions_by_id, msg->id);

	if (position == NULL || msg->generation != position->state.generation)
		return;
	position->state = *msg;
	store_soon(position);
}

void wh_meta_position_delete(struct wh_meta_position *position)
{
	struct wh_meta *meta = position->queue->meta;

	WH_SEND(meta->ipc, wh_id_core(position->state.id), WH_MSG_DROP_POSITION, position->state);
	if (position->store_id != 0)
		meta->record_lsn = wh_store_append(meta->store, WH_RECORD_UNDEFINE,
						   position->store_id, wh_text(""));
	wh_timer_stop(&position->timer);
	wh_namemap_remove(&meta->positions_by_name, meta->heap, &position->key);
	wh_idmap_remove(&meta->positions_by_id, meta->heap, position->state.id);
	wh_registry_remove(&meta->positions, &position->registry_link);
	wh_list_remove(&position->link);
	position->queue->position_count--;
	wh_heap_free(meta->heap, position);
}

/* A crash during a deletion can leave a position without its stream. */
void wh_meta_position_restore(struct wh_meta *meta, const struct wh_idmap *queues,
			      struct wh_bytes table, uint64_t store_id)
{
	uint64_t queue_id = (uint64_t)wh_integer_field(table, "queue");
	struct wh_meta_queue *queue = queue_id != 0 ? wh_idmap_get(queues, queue_id) : NULL;
	struct wh_bytes name = wh_field(table, "name");

	if (queue == NULL || !queue->options.stream || name.size == 0 ||
	    name.size > WH_SHORTSTR_MAX) {
		wh_meta_unpersist(meta, store_id);
		return;
	}

	struct wh_meta_position *position = wh_meta_position_find(queue, name) ?: add(queue, name);

	wh_meta_unpersist(meta, position->store_id);
	position->store_id = store_id;
	tell_shard(position, (uint64_t)wh_integer_field(table, "offset"),
		   (uint64_t)wh_integer_field(table, "overtaken"));
}
