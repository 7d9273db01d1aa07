/* RabbitMQ's password hashes: base64 of a 4-byte salt and then the digest of that salt and the
 * password. One digest takes under a microsecond, so control checks them itself. */
#pragma once

#include "dataplane/lib/bytes.h"

#define WH_DEFAULT_HASHING "rabbit_password_hashing_sha256"
#define WH_PASSWORD_HASH_BYTES 96

/* The algorithm's full name, also for a short one such as "SHA256". NULL if there is none such. */
const char *wh_password_algorithm(struct wh_bytes name);

/* The empty hash is valid, and matches no password. */
bool wh_password_hash_is_valid(struct wh_bytes algorithm, struct wh_bytes hash);

/* Returns a part of `hash`. */
struct wh_bytes wh_password_hash(struct wh_bytes algorithm, uint32_t salt, struct wh_bytes password,
				 uint8_t hash[WH_PASSWORD_HASH_BYTES]);

/* Takes as long whether or not it matches, and also for an empty hash. */
bool wh_password_matches(struct wh_bytes algorithm, struct wh_bytes hash, struct wh_bytes password);
