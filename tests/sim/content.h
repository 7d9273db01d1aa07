/* A message's body and properties are derived from its id, which travels as its timestamp. */
#pragma once

#include "dataplane/amqp/client.h"
#include "tests/sim/oracle.h"

#define CONTENT_BODY_BYTES_MAX (600 * WH_KIB)
#define CONTENT_HEADER_BYTES_MAX 3000 /* so that it fits the smallest frame */

void content_start(void);

/* For the messages of both random clients and scenarios. */
bool content_is_persistent(uint64_t id);

struct wh_bytes content_body(const struct message *message);

/* Fails the run unless the body frame holds the right part of `body`. */
void content_check_body(struct wh_bytes body, const struct wh_amqp_frame *frame);

/* Valid until the next call. */
struct wh_bytes content_properties(const struct message *message);

/* Finds the message, and fails the run unless these are exactly its properties. */
struct message *content_identify(struct wh_bytes properties);
