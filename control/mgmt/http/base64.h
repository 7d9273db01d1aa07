/* Base64, as in RFC 4648 4. */
#pragma once

#include "control/mgmt/buffer.h"

void wh_http_encode_base64(struct wh_buffer *out, struct wh_bytes bytes);

/* Skips white space, and returns whether the text is valid. Check `out` for failure as well. */
bool wh_http_decode_base64(struct wh_buffer *out, struct wh_bytes text);
