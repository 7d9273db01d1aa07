/* A routing table with one exchange, changed by IPC messages like the control core's. */
#pragma once

#include "dataplane/amqp/table.h"
#include "dataplane/route/routes.h"
#include "tests/unit/lib/fixture.h"

#define EXCHANGE ((wh_id)2)

extern struct wh_routes routes;

void open_routes(enum wh_exchange_type type);

/* Removes the exchange and its vhost, after everything else, and checks that no memory is left. */
void close_routes(void);

wh_id add_queue(void);
wh_id add_binding(wh_id queue, const char *key, struct wh_bytes arguments, uint32_t weight);
void unroute(wh_id id);

/* Returns how many steps the match took. */
uint64_t match(const char *key, struct wh_bytes headers);
