#include "control/mgmt/definitions/symtab.h"

#include <stdalign.h>
#include <sys/random.h>

#include "dataplane/lib/namemap.h"

#define FIRST_SLOTS 256

void wh_symtab_free(struct wh_symtab *symtab)
{
	wh_buffer_free(&symtab->records);
	wh_buffer_free(&symtab->slots);
}

/* Pads to the alignment, and skips offset 0, which stands for none. */
static wh_symtab_ref next_ref(struct wh_buffer *records, size_t alignment)
{
	while (!records->failed && (records->size == 0 || records->size % alignment != 0))
		wh_buffer_byte(records, 0);
	return (wh_symtab_ref)records->size;
}

static int add_text(const char *text, size_t size, void *records)
{
	wh_buffer_add(records, wh_bytes_of(text, size));
	return 0;
}

wh_symtab_ref wh_symtab_store(struct wh_symtab *symtab, const json_t *value)
{
	struct wh_buffer *records = &symtab->records;
	wh_symtab_ref ref = next_ref(records, 1);

	records->failed |=
		json_dump_callback(value, add_text, records, JSON_COMPACT | JSON_ENCODE_ANY) != 0;
	wh_buffer_byte(records, '\0');
	return records->failed ? 0 : ref;
}

json_t *wh_symtab_load(const struct wh_symtab *symtab, wh_symtab_ref value)
{
	return json_loads((const char *)symtab->records.data + value,
			  JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

/* Returns the slot that has the symbol, or the empty slot where it belongs. */
static wh_symtab_ref *slot_of(const struct wh_symtab *symtab, uint32_t kind, wh_symtab_ref scope,
			      struct wh_bytes name)
{
	wh_symtab_ref *slots = (wh_symtab_ref *)(void *)symtab->slots.data;
	size_t mask = symtab->slots.size / sizeof(wh_symtab_ref) - 1;
	size_t at = wh_hash(symtab->hash_seed + ((uint64_t)kind << 32 | scope), name) & mask;

	for (; slots[at] != 0; at = (at + 1) & mask) {
		const struct wh_symbol *symbol = wh_symtab_symbol(symtab, slots[at]);

		if (symbol->kind == kind && symbol->scope == scope &&
		    wh_bytes_equal(wh_symbol_name(symbol), name))
			break;
	}
	return &slots[at];
}

wh_symtab_ref wh_symtab_find(const struct wh_symtab *symtab, uint32_t kind, wh_symtab_ref scope,
			     struct wh_bytes name)
{
	return symtab->slots.size > 0 ? *slot_of(symtab, kind, scope, name) : 0;
}

static bool double_slots(struct wh_symtab *symtab)
{
	struct wh_buffer old = symtab->slots, larger = { 0 };
	size_t bytes = WH_MAX(2 * old.size, FIRST_SLOTS * sizeof(wh_symtab_ref));

	if ((old.size == 0 && getrandom(&symtab->hash_seed, sizeof(symtab->hash_seed), 0) < 0) ||
	    !wh_buffer_reserve(&larger, bytes))
		return false;
	memset(larger.data, 0, bytes);
	larger.size = bytes;
	symtab->slots = larger;
	for (size_t at = 0; at < old.size / sizeof(wh_symtab_ref); at++) {
		wh_symtab_ref ref = ((const wh_symtab_ref *)(void *)old.data)[at];
		const struct wh_symbol *symbol = wh_symtab_symbol(symtab, ref);

		if (ref != 0)
			*slot_of(symtab, symbol->kind, symbol->scope, wh_symbol_name(symbol)) = ref;
	}
	wh_buffer_free(&old);
	return true;
}

void wh_symtab_put(struct wh_symtab *symtab, uint32_t kind, wh_symtab_ref scope,
		   struct wh_bytes name, wh_symtab_ref value)
{
	struct wh_buffer *records = &symtab->records;
	struct wh_symbol symbol = { kind, scope, (uint32_t)name.size, value };

	if (!records->failed &&
	    2 * symtab->symbol_count >= symtab->slots.size / sizeof(wh_symtab_ref))
		records->failed = !double_slots(symtab);
	if (records->failed)
		return;

	wh_symtab_ref *slot = slot_of(symtab, kind, scope, name);

	if (*slot != 0) {
		wh_symtab_symbol(symtab, *slot)->value = value;
		return;
	}

	wh_symtab_ref ref = next_ref(records, alignof(struct wh_symbol));

	wh_buffer_add(records, wh_bytes_of(&symbol, sizeof(symbol)));
	wh_buffer_add(records, name);
	*slot = records->failed ? 0 : ref;
	symtab->symbol_count++;
}
