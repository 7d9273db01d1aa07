/* Whether the memory for topology allows one more record, and what a client is told if not. */
#pragma once

#include "control/conn/connection.h"

/* What it takes to drain a broker and clean it up is allowed for longer than the rest. */
bool wh_room_for_connection(const struct wh_control *control,
			    const struct wh_connection *connection);
bool wh_room_for_channel(const struct wh_control *control, const struct wh_connection *connection);
bool wh_room_for_consumer(const struct wh_control *control, const struct wh_connection *connection);

/* `things` is a plural. */
struct wh_error wh_room_error(enum wh_method_id method, const char *things);
