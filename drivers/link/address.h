/* Turns HOST:PORT into socket addresses. A name is looked up in a thread of its own, because
 * getaddrinfo can block for many seconds. */
#pragma once

#include <netinet/in.h>

#include "dataplane/io/link.h"

#define WH_LINK_ADDRESS_BYTES 272 /* the longest host name, a port and a zero */
#define WH_LINK_ADDRESSES_MAX 8

union wh_link_sockaddr {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

/* Owner: the caller. */
struct wh_link_addresses {
	const char *error; /* a static text, if `count` is 0 */
	unsigned count;
	bool has_more; /* than fit */
	union wh_link_sockaddr all[WH_LINK_ADDRESSES_MAX];
};

/* The lookups under way. Links to one address share a lookup, so that a name whose server is
 * silent takes only one place. Owner: wh-repl. */
struct wh_link_lookups {
	struct wh_link_lookup *all[WH_LINKS_MAX];
};

/* Blocks while a name is looked up. */
void wh_link_resolve(const char *address, struct wh_link_addresses *found);

/* Returns true if `found` has the outcome already. Otherwise a lookup is under way, which writes to
 * `event_fd` when it ends. */
bool wh_link_lookups_start(struct wh_link_lookups *lookups, const char *address, int event_fd,
			   struct wh_link_addresses *found);

/* Takes the outcome of one lookup that has ended. Returns false if there is none. */
bool wh_link_lookups_take(struct wh_link_lookups *lookups, char address[WH_LINK_ADDRESS_BYTES],
			  struct wh_link_addresses *found);

/* Does not wait for the lookups, which free themselves. */
void wh_link_lookups_abandon(struct wh_link_lookups *lookups);

void wh_link_format_address(const union wh_link_sockaddr *address, char *text, size_t bytes);
