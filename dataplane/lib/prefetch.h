/* Cache prefetching for a batch of packets or IPC messages.
 *
 * With thousands of connections, each item of a batch starts a chain of cache misses: a table's
 * slot, the struct that it points to, the structs that this one points to, and so on. So the batch
 * is first walked once for each level of those chains. A pass reads only what the earlier passes
 * have fetched, and the misses of all its items overlap. */
#pragma once

#include "dataplane/lib/idmap.h"

#define WH_PREFETCH_LEVELS 5

/* With fewer entries than this, a table and its structs stay in the cache anyway. Under ASan, every
 * test checks the pointers that the passes follow. */
#ifdef __SANITIZE_ADDRESS__
#define WH_PREFETCH_ENTRIES_MIN 1
#else
#define WH_PREFETCH_ENTRIES_MIN 512
#endif

/* The address need not be readable. Without the asm, GCC would drop each call of a function that
 * only prefetches, as having no effect. */
WH_HOT_INLINE void wh_prefetch_line(const void *address)
{
	__builtin_prefetch(address);
	__asm__ volatile("");
}

WH_HOT_INLINE void wh_prefetch_bytes(const void *start, size_t bytes)
{
	for (size_t at = 0; at < bytes; at += WH_CACHE_LINE)
		wh_prefetch_line((const char *)start + at);
	wh_prefetch_line((const char *)start + bytes - 1);
}

/* Prefetches a struct's members before `member`. */
#define WH_PREFETCH_UP_TO(pointer, member) \
	wh_prefetch_bytes(pointer, offsetof(__typeof__(*(pointer)), member))

/* At level 0, prefetches the key's slot and returns NULL. At the others, returns its value. */
WH_HOT_INLINE void *wh_prefetch_lookup(const struct wh_idmap *map, uint64_t key, unsigned level)
{
	if (level > 0)
		return wh_idmap_get(map, key);
	if (map->count > 0)
		wh_prefetch_line(&map->slots[wh_idmap_home(map, key)]);
	return NULL;
}
