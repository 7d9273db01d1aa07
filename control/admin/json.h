/* Field tables and clients' bytes as JSON. What is not UTF-8 becomes U+FFFD. */
#pragma once

#include <jansson.h>

#include "dataplane/base/bytes.h"

json_t *wh_json_text(struct wh_bytes text);

/* The table must be valid. */
json_t *wh_json_table(struct wh_bytes table);
