/* Nodes with real links over loopback. The test's thread is the control core of all of them. */
#pragma once

#include <criterion/criterion.h>

#include "drivers/link/link.h"

#define SECRET "0123456789abcdef0123456789abcdef"

struct node {
	struct wh_links *links;
	const struct wh_links_ops *ops;
	uint16_t port;
	char address[64], error[512];
};

/* Returns false, with `error`, if the node refuses to start. */
bool node_try_start(struct node *node, const char *host, struct wh_bytes secret);
struct node *node_start(struct wh_bytes secret);
void node_stop(struct node *node);

/* Starts the nodes `a` and `b` with SECRET, and stops every node. */
extern struct node *a, *b;
void start_two_nodes(void);
void stop_nodes(void);

/* Flushes, and sleeps on the doorbell until a node has news. A lost wake-up fails the test. */
void await_news(void);

struct wh_link *dial(struct node *node, const char *address);
struct wh_link *dial_port(struct node *node, uint16_t port);
struct wh_link *await_accept(struct node *node);
void await_open(struct wh_link *link);
void await_end(struct wh_link *link, enum wh_link_state state, const char *error);
void await_text(struct wh_link *link, const char *text);
void await_log(const char *text);
unsigned log_line_count(void);

/* Plain blocking sockets on 127.0.0.1. A bound one refuses connections until it listens. */
int bound_socket(uint16_t *port);
int connected_socket(uint16_t port);
