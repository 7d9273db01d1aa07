#include "dataplane/queue/agenda.h"

#define SPARE_ENTRIES_MAX 64

static bool precedes(const struct wh_agenda_entry *one, const struct wh_agenda_entry *other)
{
	return one->key != other->key ? one->key < other->key : one->position < other->position;
}

static void set_capacity(struct wh_agenda *agenda, struct wh_heap *heap, size_t capacity)
{
	agenda->entries =
		wh_heap_resize(heap, agenda->entries, agenda->count * sizeof(*agenda->entries),
			       capacity * sizeof(*agenda->entries));
	agenda->capacity = capacity;
}

static void shrink(struct wh_agenda *agenda, struct wh_heap *heap)
{
	if (agenda->count == 0) {
		wh_heap_free(heap, agenda->entries);
		*agenda = (struct wh_agenda){ 0 };
	} else if (agenda->capacity > 4 * agenda->count + SPARE_ENTRIES_MAX) {
		set_capacity(agenda, heap, 2 * agenda->count);
	}
}

void wh_agenda_insert(struct wh_agenda *agenda, struct wh_heap *heap, struct wh_agenda_entry added)
{
	if (agenda->count == agenda->capacity)
		set_capacity(agenda, heap, 2 * agenda->capacity + 4);

	size_t at = agenda->count++;

	for (; at > 0 && precedes(&added, &agenda->entries[(at - 1) / 2]); at = (at - 1) / 2)
		agenda->entries[at] = agenda->entries[(at - 1) / 2];
	agenda->entries[at] = added;
}

static void sink(struct wh_agenda *agenda, size_t at, struct wh_agenda_entry entry)
{
	struct wh_agenda_entry *entries = agenda->entries;

	for (size_t child = 2 * at + 1; child < agenda->count; at = child, child = 2 * at + 1) {
		child +=
			child + 1 < agenda->count && precedes(&entries[child + 1], &entries[child]);
		if (precedes(&entry, &entries[child]))
			break;
		entries[at] = entries[child];
	}
	entries[at] = entry;
}

struct wh_agenda_entry wh_agenda_pop(struct wh_agenda *agenda, struct wh_heap *heap)
{
	struct wh_agenda_entry least = agenda->entries[0];

	agenda->count--;
	sink(agenda, 0, agenda->entries[agenda->count]);
	shrink(agenda, heap);
	return least;
}

void wh_agenda_keep(struct wh_agenda *agenda, struct wh_heap *heap, size_t count)
{
	agenda->count = count;
	for (size_t at = count / 2; at-- > 0;)
		sink(agenda, at, agenda->entries[at]);
	shrink(agenda, heap);
}
