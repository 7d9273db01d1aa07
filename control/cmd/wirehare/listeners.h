/* The places where the settings have the broker listen, for whatever checks or names them all. */
#pragma once

#include <arpa/inet.h>

#include "control/cmd/wirehare/settings.h"

#define WH_LISTENERS_MAX 7

/* Constant. */
struct wh_listener_kind {
	const char *option;
	const char *label;    /* in the summary of --check */
	const char *protocol; /* in the status, as RabbitMQ calls it */
	const char *suffix;   /* in the line that says that the broker is ready */
	bool is_on_nic;
};

/* Owner: whoever holds it. It cannot be copied, since `text` may point into it. */
struct wh_listener {
	const struct wh_listener_kind *kind;
	const char *text; /* HOST:PORT */
	union wh_socket_address address;
	char nic_text[INET_ADDRSTRLEN + sizeof(":65535")];
};

/* Returns how many there are. The NIC's come first. */
size_t wh_listeners_of(const struct wh_settings *settings,
		       struct wh_listener listeners[WH_LISTENERS_MAX]);
