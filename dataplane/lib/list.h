/* An intrusive, circular, doubly linked list. One type serves as head and as link. A link that is
 * in no list points at itself, so removing it twice is harmless. */
#pragma once

#include "dataplane/lib/macros.h"

/* Owner: the core that owns the items. */
struct wh_list {
	struct wh_list *next, *prev;
};

static inline void wh_list_init(struct wh_list *list)
{
	list->next = list->prev = list;
}

static inline bool wh_list_empty(const struct wh_list *list)
{
	return list->next == list;
}

static inline bool wh_list_linked(const struct wh_list *link)
{
	return link->next != link;
}

static inline void wh_list_append(struct wh_list *list, struct wh_list *link)
{
	link->next = list;
	link->prev = list->prev;
	list->prev->next = link;
	list->prev = link;
}

static inline void wh_list_prepend(struct wh_list *list, struct wh_list *link)
{
	wh_list_append(list->next, link);
}

/* Appends the link unless it is in a list already. */
static inline void wh_list_join(struct wh_list *list, struct wh_list *link)
{
	if (!wh_list_linked(link))
		wh_list_append(list, link);
}

static inline void wh_list_remove(struct wh_list *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	wh_list_init(link);
}

/* Removes and returns the first link. The list must not be empty. */
static inline struct wh_list *wh_list_pop(struct wh_list *list)
{
	struct wh_list *first = list->next;

	wh_list_remove(first);
	return first;
}

/* Moves every item of `from` to the end of `to`. */
static inline void wh_list_splice(struct wh_list *to, struct wh_list *from)
{
	if (wh_list_empty(from))
		return;
	from->next->prev = to->prev;
	to->prev->next = from->next;
	from->prev->next = to;
	to->prev = from->prev;
	wh_list_init(from);
}

#define WH_LIST_FIRST(list, type, member) WH_CONTAINER_OF((list)->next, type, member)
#define WH_LIST_POP(list, type, member) WH_CONTAINER_OF(wh_list_pop(list), type, member)

/* Visits each link. The body may remove the link it is given, but no other. */
#define WH_LIST_FOR_EACH(link, list)                                              \
	for (struct wh_list * (link) = (list)->next, *link##_next = (link)->next; \
	     (link) != (list); (link) = link##_next, link##_next = (link)->next)
