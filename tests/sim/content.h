/* What a message holds follows from its id, which travels in its timestamp property. */
#pragma once

#include "dataplane/lib/bytes.h"
#include "tests/sim/oracle.h"

#define CONTENT_BODY_BYTES_MAX (600 * WH_KIB)
#define CONTENT_HEADER_BYTES_MAX 3000 /* so that it fits the smallest frame */
#define CONTENT_PERSISTENT_MODE 2

void content_start(void);

/* For the crowd's messages and the scenes' letters. */
bool content_is_persistent(uint64_t id);

struct wh_bytes content_body(const struct message *message);

/* Valid until the next call. */
struct wh_bytes content_properties(const struct message *message);

/* The message that has exactly these properties. */
struct message *content_identify(struct wh_bytes properties);
