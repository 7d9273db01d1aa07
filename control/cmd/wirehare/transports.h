/* Sets up the transports of the data cores: kernel sockets, the NIC, and TLS over either. Only the
 * management thread calls these. Each logs why it fails, and skips what the settings do not ask
 * for. wh_broker_stop undoes them. */
#pragma once

#include "control/cmd/wirehare/broker.h"

/* Call these in this order, after the workers are made and before they start. */
bool wh_broker_start_tls(struct wh_broker *broker);
bool wh_broker_listen(struct wh_broker *broker);

/* Reads the TLS certificates again. If that fails, the old ones stay in use. */
void wh_broker_reload(struct wh_broker *broker);
