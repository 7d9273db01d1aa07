/* Reads the members of a request's JSON body. A function that returns false has set an error
 * response. A member that is absent or null leaves the caller's default. Booleans and numbers may
 * also be strings, because scripts send them so. */
#pragma once

#include "control/mgmt/http/request.h"

/* Checks that the body has all of the keys, whose list ends with NULL. */
bool wh_http_require(struct wh_http_request *request, const char *const *keys);

bool wh_http_read_text(struct wh_http_request *request, const char *key, struct wh_bytes *text);
bool wh_http_read_boolean(struct wh_http_request *request, const char *key, bool *value);
bool wh_http_read_count(struct wh_http_request *request, const json_t *object, const char *key,
			uint64_t *count);

/* Converts a member to a field table in an empty buffer, which the caller frees after a success. */
bool wh_http_read_table(struct wh_http_request *request, const json_t *object, const char *key,
			struct wh_buffer *table);

/* Checks that the name fits an AMQP short string. */
bool wh_http_check_short(struct wh_http_request *request, struct wh_bytes name);
