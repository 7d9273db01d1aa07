#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/table.h"
#include "dataplane/lib/namemap.h"
#include "dataplane/queue/queue.h"
#include "dataplane/wal/notes.h"

#define ID_HEADER "x-deduplication-header"
#define SHARE_OF_MEMORY 8
#define SLOT_BYTES 48 /* that an id takes in the hash table, on average */
#define PAGE_BYTES_MIN ((size_t)256)
#define PAGE_BYTES_MAX (64 * WH_KIB)
#define COMPARED_PER_EVICTION 2
#define EXPIRIES_PER_STEP 4096
#define SWEEP_US (100 * WH_MILLISECOND_US)

_Static_assert(WH_FRAME_MAX_HIGHEST + sizeof(struct wh_stored_id) <= WH_NOTE_BYTES_MAX,
	       "any id fits in a note");

struct entry {
	struct wh_named named; /* the name follows this struct */
	uint64_t seen_unix_us;
	bool is_stored;
	bool is_replaced; /* by a later entry with the same id */
};

/* Entries lie back to back, oldest first. A page is never empty. */
struct page {
	struct page *next;
	uint32_t first, used, capacity;
	_Alignas(struct entry) uint8_t bytes[];
};

struct wh_dedup {
	struct wh_queue *queue;
	struct wh_namemap entries;
	struct page *first, *last;
	size_t bytes;
	uint64_t latest_unix_us; /* keeps the entries' times in order, whatever the clock does */
	struct wh_dedup_stats stats;
	struct wh_wal_notes notes;
	bool has_notes, has_forgotten; /* the latter since the store was last told */
	struct wh_timer timer;
	struct wh_list link;
};

static size_t entry_bytes(size_t id_bytes)
{
	return wh_align_up(sizeof(struct entry) + id_bytes, _Alignof(struct entry));
}

/* The store's index has a copy too. */
static size_t cost_of(size_t id_bytes)
{
	return entry_bytes(id_bytes) + SLOT_BYTES + sizeof(struct wh_stored_id) + id_bytes;
}

static struct entry *oldest(const struct wh_dedup *self)
{
	return (void *)&self->first->bytes[self->first->first];
}

static uint64_t unix_us(const struct wh_dedup *self)
{
	return self->queue->shard->now_us + self->queue->shard->epoch_us;
}

static uint64_t expires_unix_us(const struct wh_dedup *self, const struct entry *entry)
{
	const struct wh_queue_args *args = self->queue->args;

	return args->deduplicates ? entry->seen_unix_us + args->cache_ttl_ms * WH_MILLISECOND_US
				  : 0;
}

static void unlist(struct wh_dedup *self, struct entry *entry)
{
	wh_namemap_remove(&self->entries, self->queue->shard->heap, &entry->named);
	entry->is_replaced = true;
	self->stats.ids--;
}

static void sweep_by(struct wh_dedup *self, uint64_t wait_us)
{
	struct wh_shard *shard = self->queue->shard;

	if (!wh_timer_running(&self->timer) || self->timer.deadline_us > shard->now_us + wait_us)
		wh_timer_set(shard->wheel, &self->timer, shard->now_us + wait_us);
}

static void forget_oldest(struct wh_dedup *self)
{
	struct wh_shard *shard = self->queue->shard;
	struct entry *entry = oldest(self);
	struct page *page = self->first;
	size_t id_bytes = entry->named.name.size;

	if (!entry->is_replaced) {
		bool is_early = expires_unix_us(self, entry) > unix_us(self);

		self->stats.evicted += is_early;
		shard->dedup.totals.evicted += is_early;
		unlist(self, entry);
	}
	self->bytes -= cost_of(id_bytes);
	shard->dedup.bytes -= cost_of(id_bytes);
	self->has_forgotten = true;
	page->first += (uint32_t)entry_bytes(id_bytes);
	if (page->first < page->used)
		return;
	self->first = page->next;
	wh_heap_free(shard->heap, page);
}

static bool oldest_must_go(const struct wh_dedup *self)
{
	return self->first != NULL && (self->stats.ids > self->queue->args->cache_size ||
				       expires_unix_us(self, oldest(self)) <= unix_us(self));
}

static void tell_store(struct wh_dedup *self)
{
	if (self->has_notes && self->has_forgotten && !self->queue->shard->halted) {
		wh_wal_forget(&self->notes, self->first != NULL ? oldest(self)->seen_unix_us
								: ++self->latest_unix_us);
		self->has_notes = self->first != NULL;
	}
	self->has_forgotten = false;
}

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_dedup *self = WH_CONTAINER_OF(timer, struct wh_dedup, timer);

	(void)now_us;
	for (unsigned left = EXPIRIES_PER_STEP; left > 0 && oldest_must_go(self); left--)
		forget_oldest(self);
	if (oldest_must_go(self)) {
		sweep_by(self, 1);
		return;
	}
	tell_store(self);
	if (self->first != NULL)
		sweep_by(self, expires_unix_us(self, oldest(self)) - unix_us(self) + SWEEP_US);
	else if (!self->queue->args->deduplicates)
		wh_dedup_destroy(self->queue);
}

static struct wh_dedup *ensure(struct wh_queue *queue)
{
	struct wh_shard *shard = queue->shard;

	if (queue->dedup != NULL)
		return queue->dedup;
	queue->dedup = wh_heap_alloc(shard->heap, sizeof(*queue->dedup));
	*queue->dedup = (struct wh_dedup){ queue, .entries.secret = shard->routes->secret,
					   .notes = { &shard->wal, queue->store_id, WH_NOTE_IDS } };
	wh_list_append(&shard->dedup.caches, &queue->dedup->link);
	wh_timer_init(&queue->dedup->timer, on_timer);
	return queue->dedup;
}

void wh_dedup_apply_args(struct wh_queue *queue)
{
	if (queue->dedup != NULL)
		sweep_by(queue->dedup, 1);
	else if (queue->args->deduplicates)
		ensure(queue);
}

void wh_dedup_destroy(struct wh_queue *queue)
{
	struct wh_dedup *self = queue->dedup;
	struct wh_shard *shard = queue->shard;

	if (self == NULL)
		return;
	for (struct page *next, *page = self->first; page != NULL; page = next) {
		next = page->next;
		wh_heap_free(shard->heap, page);
	}
	shard->dedup.bytes -= self->bytes;
	if (shard->dedup.largest == self)
		shard->dedup.largest = NULL;
	wh_idmap_clear(&self->entries.by_hash, shard->heap);
	wh_wal_end_note(&self->notes);
	wh_timer_stop(&self->timer);
	wh_list_remove(&self->link);
	wh_heap_free(shard->heap, self);
	queue->dedup = NULL;
}

static struct entry *append_entry(struct wh_dedup *self, size_t bytes)
{
	struct page *last = self->first != NULL ? self->last : NULL;

	if (last == NULL || last->capacity - last->used < bytes) {
		size_t capacity = WH_MAX(WH_MIN(self->bytes / 4, PAGE_BYTES_MAX),
					 WH_MAX(bytes, PAGE_BYTES_MIN));

		self->last = wh_heap_alloc(self->queue->shard->heap, sizeof(*last) + capacity);
		*self->last = (struct page){ .capacity = (uint32_t)capacity };
		*(last != NULL ? &last->next : &self->first) = self->last;
	}
	self->last->used += (uint32_t)bytes;
	return (void *)&self->last->bytes[self->last->used - bytes];
}

/* Compares `largest` with this cache, and with the next few in turn. */
static void seek_largest(struct wh_dedup_shard *all, struct wh_dedup *self)
{
	if (all->largest == NULL || all->largest->bytes < self->bytes)
		all->largest = self;
	for (unsigned left = COMPARED_PER_EVICTION; left > 0; left--) {
		struct wh_dedup *next = WH_LIST_POP(&all->caches, struct wh_dedup, link);

		wh_list_append(&all->caches, &next->link);
		if (all->largest->bytes < next->bytes)
			all->largest = next;
	}
}

/* One queue's many ids do not push out another's few. */
static void make_room(struct wh_dedup *self, size_t bytes)
{
	struct wh_shard *shard = self->queue->shard;
	struct wh_dedup_shard *all = &shard->dedup;

	if (self->stats.ids >= self->queue->args->cache_size) {
		forget_oldest(self);
		sweep_by(self, SWEEP_US);
	}
	while (all->bytes + bytes > shard->budget_bytes / SHARE_OF_MEMORY && all->bytes > 0) {
		seek_largest(all, self);
		if (all->largest->first == NULL)
			continue;
		forget_oldest(all->largest);
		sweep_by(all->largest, SWEEP_US);
	}
}

/* The id must not be in the table. */
static struct entry *add(struct wh_dedup *self, struct wh_bytes id, uint64_t seen_unix_us)
{
	struct wh_shard *shard = self->queue->shard;
	struct entry *entry = append_entry(self, entry_bytes(id.size));

	*entry = (struct entry){ .named.name = wh_bytes_of(entry + 1, id.size), seen_unix_us };
	wh_copy((uint8_t *)(entry + 1), id);
	wh_namemap_add(&self->entries, shard->heap, &entry->named);
	self->stats.ids++;
	self->bytes += cost_of(id.size);
	shard->dedup.bytes += cost_of(id.size);
	self->latest_unix_us = WH_MAX(self->latest_unix_us, seen_unix_us);
	if (!wh_timer_running(&self->timer))
		sweep_by(self, SWEEP_US);
	return entry;
}

static struct entry *find(const struct wh_dedup *self, struct wh_bytes id)
{
	struct wh_named *named = wh_namemap_get(&self->entries, id);

	return named != NULL ? WH_CONTAINER_OF(named, struct entry, named) : NULL;
}

/* A note may still have ids that were forgotten, and perhaps seen again since. */
void wh_dedup_restore(struct wh_queue *queue, struct wh_bytes note)
{
	struct wh_dedup *self = ensure(queue);
	struct wh_reader reader = wh_reader_of(note);

	self->has_notes = self->has_forgotten = true;
	sweep_by(self, SWEEP_US);
	while (reader.left.size >= sizeof(struct wh_stored_id)) {
		const struct wh_stored_id *stored =
			(const void *)wh_read_bytes(&reader, sizeof(*stored)).data;
		struct wh_bytes id = wh_read_bytes(&reader, stored->bytes);

		if (reader.failed)
			return;

		struct entry *earlier = find(self, id);

		if (earlier != NULL)
			unlist(self, earlier);
		make_room(self, cost_of(id.size));
		add(self, id, stored->seen_unix_us)->is_stored = true;
	}
}

void wh_dedup_stats(const struct wh_queue *queue, struct wh_dedup_stats *stats)
{
	if (queue->dedup != NULL)
		*stats = queue->dedup->stats;
}

/* A dead letter, a delayed message, or one that the operator moves, may come back to a queue that
 * has seen it. Its other copy is then removed, so dropping this one would lose the message. */
static bool is_exempt(struct wh_publisher from, struct wh_bytes properties)
{
	return from.channel == 0 || (from.channel & (WH_FORWARDER | WH_FROM_OPERATOR)) != 0 ||
	       (wh_properties_are_annotated(properties) &&
		wh_annotation(properties, WH_ANNOTATION_DEATHS) > 0);
}

/* A message_id equals a header with the same text. Empty text is no id. */
static struct wh_bytes read_id(struct wh_bytes bytes, struct wh_dedup_id *id)
{
	struct wh_properties properties = wh_properties_trusted(bytes);
	struct wh_value header =
		wh_table_find(wh_property(&properties, WH_PROPERTY_HEADERS), ID_HEADER);
	struct wh_writer writer = wh_writer_of(id->scratch, sizeof(id->scratch));

	if (header.bytes.size > 0)
		return wh_value_key(header, id->scratch);

	struct wh_bytes message_id = wh_property(&properties, WH_PROPERTY_MESSAGE_ID);

	if (message_id.size > 0)
		wh_write_string(&writer, message_id);
	return wh_written(&writer);
}

bool wh_dedup_drops(struct wh_queue *queue, const struct wh_message *message,
		    struct wh_publisher from, bool is_persistent, struct wh_dedup_id *id)
{
	struct wh_dedup *self = queue->dedup;
	struct wh_shard *shard = queue->shard;
	struct wh_bytes properties = wh_message_properties(message);

	id->bytes = queue->args->deduplicates && !is_exempt(from, properties)
			    ? read_id(properties, id)
			    : wh_text("");

	struct entry *entry = id->bytes.size > 0 ? find(self, id->bytes) : NULL;

	if (entry == NULL)
		return false;
	if (expires_unix_us(self, entry) <= unix_us(self) || (is_persistent && !entry->is_stored)) {
		unlist(self, entry);
		return false;
	}
	self->stats.duplicates++;
	shard->dedup.totals.duplicates++;
	if (self->has_notes)
		wh_wal_note_publisher(&shard->wal, from.channel, true);
	wh_queue_uncharge_arrival(queue, message);
	wh_message_drop(shard->ipc, message);
	return true;
}

void wh_dedup_remember(struct wh_queue *queue, const struct wh_dedup_id *id,
		       const struct wh_wal_log *log)
{
	struct wh_dedup *self = queue->dedup;

	if (id->bytes.size == 0)
		return;
	make_room(self, cost_of(id->bytes.size));

	struct entry *entry = add(self, id->bytes, WH_MAX(unix_us(self), self->latest_unix_us));
	struct wh_stored_id stored = { entry->seen_unix_us, (uint32_t)id->bytes.size };

	if (log == NULL)
		return;
	self->has_notes = entry->is_stored = true;

	uint8_t *text =
		wh_wal_note(&self->notes, log, stored.seen_unix_us, sizeof(stored) + stored.bytes);

	wh_copy(wh_copy(text, wh_bytes_of(&stored, sizeof(stored))), id->bytes);
}
