/* Parses and looks up the addresses of nodes. */
#include "drivers/link/address.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Owner: its own thread until `is_done`, and then wh-repl. The last to let go frees it. */
struct wh_link_lookup {
	_Atomic unsigned references;
	_Atomic bool is_done;
	int event_fd; /* a duplicate, since the lookup may outlive the links */
	char address[WH_LINK_ADDRESS_BYTES];
	struct wh_link_addresses found;
};

/* Copies the host without its brackets, and returns the port. Returns NULL if it is malformed. */
static const char *split(const char *address, char host[WH_LINK_ADDRESS_BYTES])
{
	const char *colon = strrchr(address, ':');
	uint64_t port;

	if (colon == NULL || strlen(address) >= WH_LINK_ADDRESS_BYTES)
		return NULL;
	if (wh_bytes_decimal(wh_text(colon + 1), &port) != strlen(colon + 1) || port == 0 ||
	    port > UINT16_MAX)
		return NULL;

	size_t size = (size_t)(colon - address);
	bool has_brackets = size > 2 && address[0] == '[' && colon[-1] == ']';

	if (has_brackets)
		address++, size -= 2;
	memcpy(host, address, size);
	host[size] = '\0';
	return size > 0 && strpbrk(host, has_brackets ? "[]" : "[]:") == NULL ? colon + 1 : NULL;
}

/* Returns what getaddrinfo does, or 0 for a malformed address. */
static int resolve(const char *address, int flags, struct wh_link_addresses *found)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags };
	struct addrinfo *list;
	char host[WH_LINK_ADDRESS_BYTES];
	const char *port = split(address, host);

	*found = (struct wh_link_addresses){
		.error = "the address must be HOST:PORT, with an IPv6 address in brackets"
	};
	if (port == NULL)
		return 0;

	int error = getaddrinfo(host, port, &hints, &list);

	if (error != 0) {
		found->error = gai_strerror(error);
		return error;
	}
	for (const struct addrinfo *entry = list; entry != NULL; entry = entry->ai_next) {
		if (found->count == WH_LINK_ADDRESSES_MAX)
			found->has_more = true;
		else if (entry->ai_addrlen <= sizeof(found->all[0]))
			memcpy(&found->all[found->count++], entry->ai_addr, entry->ai_addrlen);
	}
	freeaddrinfo(list);
	return 0;
}

void wh_link_resolve(const char *address, struct wh_link_addresses *found)
{
	resolve(address, 0, found);
}

static void let_go(struct wh_link_lookup *lookup)
{
	/* Acquire and release: pairs with the other thread's call. */
	if (atomic_fetch_sub_explicit(&lookup->references, 1, memory_order_acq_rel) == 1) {
		if (lookup->event_fd >= 0)
			close(lookup->event_fd);
		free(lookup);
	}
}

static void *look_up(void *argument)
{
	struct wh_link_lookup *lookup = argument;

	pthread_setname_np(pthread_self(), "wh-lookup");
	wh_link_resolve(lookup->address, &lookup->found);
	/* Release: pairs with wh_link_lookups_take. */
	atomic_store_explicit(&lookup->is_done, true, memory_order_release);
	eventfd_write(lookup->event_fd, 1);
	let_go(lookup);
	return NULL;
}

static struct wh_link_lookup *start_lookup(const char *address, int event_fd)
{
	struct wh_link_lookup *lookup = calloc(1, sizeof(*lookup));
	pthread_t thread;

	if (lookup == NULL)
		return NULL;
	snprintf(lookup->address, sizeof(lookup->address), "%s", address);
	lookup->event_fd = fcntl(event_fd, F_DUPFD_CLOEXEC, 0);
	atomic_init(&lookup->references, 2);
	if (lookup->event_fd >= 0 && pthread_create(&thread, NULL, look_up, lookup) == 0) {
		pthread_detach(thread);
		return lookup;
	}
	atomic_init(&lookup->references, 1);
	let_go(lookup);
	return NULL;
}

bool wh_link_lookups_start(struct wh_link_lookups *lookups, const char *address, int event_fd,
			   struct wh_link_addresses *found)
{
	struct wh_link_lookup **place = NULL;

	if (resolve(address, AI_NUMERICHOST, found) != EAI_NONAME)
		return true;
	for (unsigned at = 0; at < WH_COUNT_OF(lookups->all); at++) {
		if (lookups->all[at] == NULL)
			place = &lookups->all[at];
		else if (strcmp(lookups->all[at]->address, address) == 0)
			return false;
	}
	if (place != NULL)
		*place = start_lookup(address, event_fd);
	found->error = "no more host names can be looked up for now";
	return place == NULL || *place == NULL;
}

bool wh_link_lookups_take(struct wh_link_lookups *lookups, char address[WH_LINK_ADDRESS_BYTES],
			  struct wh_link_addresses *found)
{
	for (unsigned at = 0; at < WH_COUNT_OF(lookups->all); at++) {
		struct wh_link_lookup *lookup = lookups->all[at];

		/* Acquire: pairs with look_up. */
		if (lookup == NULL || !atomic_load_explicit(&lookup->is_done, memory_order_acquire))
			continue;
		memcpy(address, lookup->address, sizeof(lookup->address));
		*found = lookup->found;
		lookups->all[at] = NULL;
		let_go(lookup);
		return true;
	}
	return false;
}

void wh_link_lookups_abandon(struct wh_link_lookups *lookups)
{
	for (unsigned at = 0; at < WH_COUNT_OF(lookups->all); at++) {
		if (lookups->all[at] != NULL)
			let_go(lookups->all[at]);
	}
}

void wh_link_format_address(const union wh_link_sockaddr *address, char *text, size_t bytes)
{
	char host[INET6_ADDRSTRLEN];

	if (address->any.sa_family == AF_INET6) {
		inet_ntop(AF_INET6, &address->ipv6.sin6_addr, host, sizeof(host));
		snprintf(text, bytes, "[%s]:%u", host, ntohs(address->ipv6.sin6_port));
	} else {
		inet_ntop(AF_INET, &address->ipv4.sin_addr, host, sizeof(host));
		snprintf(text, bytes, "%s:%u", host, ntohs(address->ipv4.sin_port));
	}
}
