/* RFC 4648 4. */
#pragma once

#include "control/mgmt/buffer.h"

void wh_http_encode_base64(struct wh_buffer *out, struct wh_bytes bytes);

/* Skips white space. Returns whether the text is valid; `out` may still have failed. */
bool wh_http_decode_base64(struct wh_buffer *out, struct wh_bytes text);
