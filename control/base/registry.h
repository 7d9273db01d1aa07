/* All the objects of one kind, in a list that can be walked a few at a time while it changes. */
#pragma once

#include "dataplane/lib/list.h"

/* Owner: the control core. */
struct wh_registry {
	struct wh_list items;
	struct wh_list *next_visit;
	size_t count;
	uint64_t added; /* ever */
};

/* The object of that struct type whose member `registry_link` is this link. */
#define WH_REGISTERED(type, link) WH_CONTAINER_OF(link, struct type, registry_link)

static inline void wh_registry_init(struct wh_registry *registry)
{
	*registry = (struct wh_registry){ .next_visit = &registry->items };
	wh_list_init(&registry->items);
}

static inline void wh_registry_add(struct wh_registry *registry, struct wh_list *link)
{
	wh_list_append(&registry->items, link);
	registry->count++;
	registry->added++;
}

static inline void wh_registry_remove(struct wh_registry *registry, struct wh_list *link)
{
	if (registry->next_visit == link)
		registry->next_visit = link->prev;
	wh_list_remove(link);
	registry->count--;
}

/* Starts the registry's one walk. It goes from newest to oldest, so additions cannot prolong it. */
static inline void wh_registry_rewind(struct wh_registry *registry)
{
	registry->next_visit = registry->items.prev;
}

/* NULL at the end of the walk. */
static inline struct wh_list *wh_registry_visit(struct wh_registry *registry)
{
	struct wh_list *link = registry->next_visit;

	if (link == &registry->items)
		return NULL;
	registry->next_visit = link->prev;
	return link;
}
