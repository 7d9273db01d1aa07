/* Divides the limit on open files between the broker's own needs and clients of kernel sockets. */
#pragma once

#include "control/cmd/wirehare/broker.h"

/* Returns how many descriptors all the HTTP server's connections may use. */
size_t wh_descriptors_for_http(void);

struct wh_socket_admission wh_descriptors_admission(struct wh_broker *broker, bool with_tls);

/* Call this after all long-lived files are open, and before the workers start. Logs how many
 * connections the limit allows, and returns false if that is too few. */
bool wh_descriptors_share(struct wh_broker *broker);
