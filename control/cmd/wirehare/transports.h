/* How clients reach the broker's data cores: kernel sockets, the NIC, and TLS over either.
 * Threads: the main one. Each function logs why it fails, and does nothing that the settings do
 * not ask for. wh_broker_stop undoes them. */
#pragma once

#include "control/cmd/wirehare/broker.h"

/* In this order, after the workers are made and before they start. */
bool wh_broker_start_tls(struct wh_broker *broker);
bool wh_broker_listen(struct wh_broker *broker);

/* Reads the TLS certificates again. If they are no good, the old ones stay. */
void wh_broker_reload(struct wh_broker *broker);
