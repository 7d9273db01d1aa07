/* The members of a request's JSON body. A function that returns false has failed the request. What
 * is absent or null leaves the caller's default. Scripts send booleans and numbers as strings. */
#pragma once

#include "control/mgmt/http/request.h"

/* The list ends with NULL. */
bool wh_http_require(struct wh_http_request *request, const char *const *keys);

#define WH_HTTP_REQUIRE(request, ...) \
	wh_http_require(request, (const char *const[]){ __VA_ARGS__, NULL })

bool wh_http_read_text(struct wh_http_request *request, const char *key, struct wh_bytes *text);
bool wh_http_read_boolean(struct wh_http_request *request, const char *key, bool *value);
bool wh_http_read_count(struct wh_http_request *request, const json_t *object, const char *key,
			uint64_t *count);

/* Fills an empty buffer with a field table. The caller frees it after a success. */
bool wh_http_read_table(struct wh_http_request *request, const json_t *object, const char *key,
			struct wh_buffer *table);

/* Whether it fits a short string of AMQP. */
bool wh_http_check_short(struct wh_http_request *request, struct wh_bytes name);
