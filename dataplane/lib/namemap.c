#include "dataplane/lib/namemap.h"

#include "dataplane/lib/assert.h"

static uint64_t fold(uint64_t a, uint64_t b)
{
	unsigned __int128 product = (unsigned __int128)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Multiplies the name's words in pairs, each masked with a secret value. Never returns 0. */
WH_HOT_INLINE uint64_t hash(uint64_t secret, struct wh_bytes name)
{
	uint64_t mask = secret ^ UINT64_C(0xd6e8feb86659fd93);
	uint64_t state = fold(mask, UINT64_C(0x9e3779b97f4a7c15) + name.size);
	uint64_t first = 0, last = 0;

	for (; name.size > 16; name = wh_bytes_from(name, 16))
		state = fold(wh_get_be64(name.data) ^ mask, wh_get_be64(name.data + 8) ^ state);
	if (name.size >= 8) {
		first = wh_get_be64(name.data);
		last = wh_get_be64(name.data + name.size - 8);
	} else if (name.size >= 4) {
		first = wh_get_be32(name.data);
		last = wh_get_be32(name.data + name.size - 4);
	} else if (name.size > 0) {
		first = (uint64_t)name.data[0] << 8 | name.data[name.size / 2];
		last = name.data[name.size - 1];
	}
	return fold(first ^ mask, last ^ state) | 1;
}

uint64_t wh_hash(uint64_t secret, struct wh_bytes name)
{
	return hash(secret, name);
}

struct wh_named *wh_namemap_get(const struct wh_namemap *map, struct wh_bytes name)
{
	struct wh_named *item = wh_idmap_get(&map->by_hash, hash(map->secret, name));

	while (item != NULL && !wh_bytes_equal(item->name, name))
		item = item->same_hash;
	return item;
}

void wh_namemap_add(struct wh_namemap *map, struct wh_heap *heap, struct wh_named *item)
{
	item->same_hash = wh_idmap_put(&map->by_hash, heap, hash(map->secret, item->name), item);
}

void wh_namemap_take(struct wh_namemap *map, struct wh_heap *heap, struct wh_named *item)
{
	uint64_t key = hash(map->secret, item->name);
	struct wh_named *first = wh_idmap_take(&map->by_hash, heap, key), **link = &first;

	for (; *link != item; link = &(*link)->same_hash)
		WH_ASSERT(*link != NULL);
	*link = item->same_hash;
	if (first != NULL)
		wh_idmap_put(&map->by_hash, heap, key, first);
}

void wh_namemap_remove(struct wh_namemap *map, struct wh_heap *heap, struct wh_named *item)
{
	wh_namemap_take(map, heap, item);
	wh_idmap_shrink(&map->by_hash, heap);
}
