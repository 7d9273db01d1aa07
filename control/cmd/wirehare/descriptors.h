/* Shares out the limit on open files: clients of kernel sockets get what the rest cannot need. */
#pragma once

#include "control/cmd/wirehare/broker.h"

/* For the HTTP server's connections, together. */
size_t wh_descriptors_for_http(void);

struct wh_socket_admission wh_descriptors_admission(struct wh_broker *broker, bool with_tls);

/* Call it once all is open that stays so, and before the workers start. It logs what the limit
 * allows, and returns false if that is too little. */
bool wh_descriptors_share(struct wh_broker *broker);
