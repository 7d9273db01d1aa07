/* The interface to the links between the nodes of a cluster, which drivers/link and the simulator
 * implement. A link is an ordered, reliable stream of bytes to a node that knows the cluster's
 * secret. No call blocks. Only the control core makes these calls. */
#pragma once

#include "dataplane/lib/bytes.h"

/* The most links that are connecting or open at once, in both directions together. */
#define WH_LINKS_MAX 16

/* A link's room rises to at least this, once all that was sent on it has left. */
#define WH_LINK_ROOM_BYTES WH_MIB

enum wh_link_state {
	WH_LINK_CONNECTING,
	WH_LINK_OPEN,
	WH_LINK_REFUSED, /* the host answered that nothing listens at the address */
	WH_LINK_BROKEN,  /* any other end; reported only once all input has been received */
};

struct wh_link;
struct wh_links;

struct wh_links_ops {
	/* Whether there is news since the last call: a link to accept, or a change in the state,
	 * the input or the room of a link. It makes no system call, and is cheap. */
	bool (*poll)(struct wh_links *links);

	/* Starts a link to HOST:PORT. Returns NULL if there are too many links for now. */
	struct wh_link *(*connect)(struct wh_links *links, const char *address);

	/* Returns the next link that another node has opened, or NULL. */
	struct wh_link *(*accept)(struct wh_links *links);

	/* Frees the link, in any state. What was sent still leaves, if it can do so at once. */
	void (*close)(struct wh_link *link);

	enum wh_link_state (*state)(const struct wh_link *link);

	/* Why a link is refused or broken, such as "Connection reset by peer". */
	const char *(*error)(const struct wh_link *link);

	/* Copies up to `bytes` of input, and returns how many there were. */
	size_t (*receive)(struct wh_link *link, void *buffer, size_t bytes);

	/* How many bytes `send` takes now. It is 0 unless the link is open, and only `send` or
	 * the end of the link lowers it. */
	size_t (*room)(const struct wh_link *link);

	/* Copies bytes for which `room` has promised space. If the link has ended since, they are
	 * dropped. */
	void (*send)(struct wh_link *link, struct wh_bytes bytes);

	/* The calls above may take effect only now. It costs one system call at most. */
	void (*flush)(struct wh_links *links);
};

/* The first member of each driver's own struct. Owner: the control core. */
struct wh_links {
	const struct wh_links_ops *ops;
};
