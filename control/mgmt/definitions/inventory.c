#include "control/mgmt/definitions/inventory.h"

#include <stdalign.h>
#include <sys/random.h>

#include "dataplane/lib/namemap.h"

#define FIRST_SLOTS 256

void wh_inventory_free(struct wh_inventory *inventory)
{
	wh_buffer_free(&inventory->records);
	wh_buffer_free(&inventory->slots);
}

/* Nothing lies at 0. */
static wh_place next_place(struct wh_buffer *records, size_t alignment)
{
	while (!records->failed && (records->size == 0 || records->size % alignment != 0))
		wh_buffer_byte(records, 0);
	return (wh_place)records->size;
}

static int add_text(const char *text, size_t size, void *records)
{
	wh_buffer_add(records, wh_bytes_of(text, size));
	return 0;
}

wh_place wh_inventory_store(struct wh_inventory *inventory, const json_t *value)
{
	struct wh_buffer *records = &inventory->records;
	wh_place place = next_place(records, 1);

	records->failed |=
		json_dump_callback(value, add_text, records, JSON_COMPACT | JSON_ENCODE_ANY) != 0;
	wh_buffer_byte(records, '\0');
	return records->failed ? 0 : place;
}

json_t *wh_inventory_load(const struct wh_inventory *inventory, wh_place value)
{
	return json_loads((const char *)inventory->records.data + value,
			  JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

/* The slot that has the item, or the empty one where it belongs. */
static wh_place *slot_of(const struct wh_inventory *inventory, uint32_t kind, wh_place scope,
			 struct wh_bytes name)
{
	wh_place *slots = (wh_place *)(void *)inventory->slots.data;
	size_t mask = inventory->slots.size / sizeof(wh_place) - 1;
	size_t at = wh_hash(inventory->secret + ((uint64_t)kind << 32 | scope), name) & mask;

	for (; slots[at] != 0; at = (at + 1) & mask) {
		const struct wh_item *item = wh_inventory_item(inventory, slots[at]);

		if (item->kind == kind && item->scope == scope &&
		    wh_bytes_equal(wh_item_name(item), name))
			break;
	}
	return &slots[at];
}

wh_place wh_inventory_find(const struct wh_inventory *inventory, uint32_t kind, wh_place scope,
			   struct wh_bytes name)
{
	return inventory->slots.size > 0 ? *slot_of(inventory, kind, scope, name) : 0;
}

static bool double_slots(struct wh_inventory *inventory)
{
	struct wh_buffer old = inventory->slots, larger = { 0 };
	size_t bytes = WH_MAX(2 * old.size, FIRST_SLOTS * sizeof(wh_place));

	if ((old.size == 0 && getrandom(&inventory->secret, sizeof(inventory->secret), 0) < 0) ||
	    !wh_buffer_reserve(&larger, bytes))
		return false;
	memset(larger.data, 0, bytes);
	larger.size = bytes;
	inventory->slots = larger;
	for (size_t at = 0; at < old.size / sizeof(wh_place); at++) {
		wh_place place = ((const wh_place *)(void *)old.data)[at];
		const struct wh_item *item = wh_inventory_item(inventory, place);

		if (place != 0)
			*slot_of(inventory, item->kind, item->scope, wh_item_name(item)) = place;
	}
	wh_buffer_free(&old);
	return true;
}

void wh_inventory_put(struct wh_inventory *inventory, uint32_t kind, wh_place scope,
		      struct wh_bytes name, wh_place value)
{
	struct wh_buffer *records = &inventory->records;
	struct wh_item item = { kind, scope, (uint32_t)name.size, value };

	if (!records->failed &&
	    2 * inventory->item_count >= inventory->slots.size / sizeof(wh_place))
		records->failed = !double_slots(inventory);
	if (records->failed)
		return;

	wh_place *slot = slot_of(inventory, kind, scope, name);

	if (*slot != 0) {
		wh_inventory_item(inventory, *slot)->value = value;
		return;
	}

	wh_place place = next_place(records, alignof(struct wh_item));

	wh_buffer_add(records, wh_bytes_of(&item, sizeof(item)));
	wh_buffer_add(records, name);
	*slot = records->failed ? 0 : place;
	inventory->item_count++;
}
