/* One HTTP request and its response, as a handler sees them. A handler may block on the desk. */
#pragma once

#include "control/mgmt/desk.h"
#include "control/mgmt/emit.h"
#include "control/mgmt/generator.h"

#define WH_HTTP_SEGMENTS_MAX 10
#define WH_HTTP_PARAMETERS_MAX 32
#define WH_HTTP_JSON "application/json"

/* What a user's tags allow. Each comes with MANAGEMENT, and an administrator has them all. */
enum wh_http_right {
	WH_HTTP_MANAGEMENT = 1,
	WH_HTTP_POLICYMAKER = 2,
	WH_HTTP_MONITORING = 4,
	WH_HTTP_ADMINISTRATOR = 8,
};

/* All zeros on a route that needs no login. Owner: its request. */
struct wh_http_user {
	char *name;
	json_t *tags;    /* an array of strings */
	json_t *vhosts;  /* an object, whose keys are those in which the user has permissions. An
			  * administrator has none */
	unsigned rights; /* of enum wh_http_right */
};

/* Owner: its request. */
struct wh_http_parameter {
	struct wh_bytes name, value;
};

/* Owner: the server's thread. */
struct wh_http_request {
	struct wh_desk *desk;
	const char *node;                        /* the broker's name, after a login */
	int64_t https_expires_s, amqp_expires_s; /* of the certificates; INT64_MAX for none */
	struct wh_http_user user;

	/* Percent-decoded, so they may hold any byte; a NUL follows each. "/" has no segments, and
	 * "/page/data" has two. */
	struct wh_bytes segments[WH_HTTP_SEGMENTS_MAX];
	struct wh_http_parameter parameters[WH_HTTP_PARAMETERS_MAX];
	size_t segment_count, parameter_count;
	struct wh_bytes vhost; /* if the route has one, and else its `data` is NULL */
	const char *x_reason;  /* that header, or NULL */
	struct wh_bytes body;
	json_t *document; /* that of a PUT or a POST, which is an object; but not definitions */

	/* The response, which starts as an empty 200 in JSON. If `out` fails it becomes a 503. */
	unsigned status;
	const char *content_type; /* constant */
	struct wh_buffer out, location;
	struct wh_generator *rest; /* what follows `out`, or NULL */
};

/* Splits a request's target into segments and parameters, in place. False if it has failed. */
bool wh_http_read_target(struct wh_http_request *request, char *target);

/* Each frees what it owns. */
void wh_http_user_clear(struct wh_http_user *user);
void wh_http_request_clear(struct wh_http_request *request);

/* The value of a parameter in the query. Its `data` is NULL if there is none. */
struct wh_bytes wh_http_query(const struct wh_http_request *request, const char *name);

static inline bool wh_http_query_is_true(const struct wh_http_request *request, const char *name)
{
	return wh_bytes_equal(wh_http_query(request, name), wh_text("true"));
}

/* Whether the text is decimal digits and nothing else. A larger number becomes UINT64_MAX. */
static inline bool wh_http_parse_number(struct wh_bytes text, uint64_t *number)
{
	return text.size > 0 && wh_bytes_decimal(text, number) == text.size;
}

/* Whether the user has permissions in that virtual host, or is an administrator. */
bool wh_http_may_use(const struct wh_http_request *request, struct wh_bytes vhost);

/* The same, or has the monitoring tag. */
bool wh_http_may_watch(const struct wh_http_request *request, struct wh_bytes vhost);

/* For a connection or a channel: it is the user's own, or they have the monitoring tag. */
bool wh_http_may_watch_user(const struct wh_http_request *request, struct wh_bytes user);

/* These replace the response by an error in JSON, and return false. */
bool wh_http_fail(struct wh_http_request *request, unsigned status, const char *format, ...)
	WH_PRINTF(3, 4);
bool wh_http_fail_as(struct wh_http_request *request, const struct wh_result *result);
bool wh_http_fail_named(struct wh_http_request *request, unsigned status, const char *error,
			const char *reason);
bool wh_http_not_found(struct wh_http_request *request);
bool wh_http_unavailable(struct wh_http_request *request);
bool wh_http_lack_room(struct wh_http_request *request);
