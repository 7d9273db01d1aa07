/* All the objects of one kind, in a list that can be walked a few at a time while it changes. */
#pragma once

#include "dataplane/base/list.h"

/* Owner: the control core. */
struct wh_roster {
	struct wh_list items;
	struct wh_list *next_visit;
	size_t count;
	uint64_t added; /* ever */
};

static inline void wh_roster_init(struct wh_roster *roster)
{
	*roster = (struct wh_roster){ .next_visit = &roster->items };
	wh_list_init(&roster->items);
}

static inline void wh_roster_add(struct wh_roster *roster, struct wh_list *link)
{
	wh_list_append(&roster->items, link);
	roster->count++;
	roster->added++;
}

static inline void wh_roster_remove(struct wh_roster *roster, struct wh_list *link)
{
	if (roster->next_visit == link)
		roster->next_visit = link->prev;
	wh_list_remove(link);
	roster->count--;
}

/* Starts the roster's one walk. It goes from newest to oldest, so additions cannot prolong it. */
static inline void wh_roster_rewind(struct wh_roster *roster)
{
	roster->next_visit = roster->items.prev;
}

/* NULL at the end of the walk. */
static inline struct wh_list *wh_roster_visit(struct wh_roster *roster)
{
	struct wh_list *link = roster->next_visit;

	if (link == &roster->items)
		return NULL;
	roster->next_visit = link->prev;
	return link;
}
