/* An import's symbol table: a store of values as compact JSON text, and a hash index of the objects
 * that have names. It takes only a few times the size of the entries' text. */
#pragma once

#include <jansson.h>

#include "control/mgmt/buffer.h"

/* The offset of a symbol or a value in the table. 0 stands for none. */
typedef uint32_t wh_symtab_ref;

/* A named object. Its name follows it in memory. Owner: its table. */
struct wh_symbol {
	uint32_t kind;
	wh_symtab_ref scope; /* the symbol of its virtual host */
	uint32_t name_bytes;
	wh_symtab_ref value;
};

/* All zeros is an empty table. Once `records` has failed, nothing more is stored. Owner: the
 * importing thread. Other threads may read the table while nothing is added to it. */
struct wh_symtab {
	struct wh_buffer records;
	struct wh_buffer slots; /* an open-addressed hash table of references to symbols */
	size_t symbol_count;
	uint64_t hash_seed;
};

void wh_symtab_free(struct wh_symtab *symtab);

/* Stores a copy of the value. */
wh_symtab_ref wh_symtab_store(struct wh_symtab *symtab, const json_t *value);

/* Parses a stored value into a new tree. */
json_t *wh_symtab_load(const struct wh_symtab *symtab, wh_symtab_ref value);

/* Adds a symbol with that kind, scope and name, or replaces the value of the existing one. */
void wh_symtab_put(struct wh_symtab *symtab, uint32_t kind, wh_symtab_ref scope,
		   struct wh_bytes name, wh_symtab_ref value);
wh_symtab_ref wh_symtab_find(const struct wh_symtab *symtab, uint32_t kind, wh_symtab_ref scope,
			     struct wh_bytes name);

/* What these two return is valid until the table is next added to. */
static inline struct wh_symbol *wh_symtab_symbol(const struct wh_symtab *symtab,
						 wh_symtab_ref symbol)
{
	return (struct wh_symbol *)(void *)(symtab->records.data + symbol);
}

static inline struct wh_bytes wh_symbol_name(const struct wh_symbol *symbol)
{
	return wh_bytes_of(symbol + 1, symbol->name_bytes);
}
