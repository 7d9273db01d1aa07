/* The steps of a request. All that may refuse it looks at its head alone, and only the body of one
 * that passed is kept. */
#include <netdb.h>

#include "control/mgmt/account.h"
#include "control/mgmt/http/gate.h"
#include "control/mgmt/http/peer.h"

/* From the head to the end of the response. */
#define ANONYMOUS_REQUEST_S 30
#define REQUEST_S 120

/* No request starts while this much is held for others of its kind, with a login or without. */
#define ANONYMOUS_HELD_BYTES_MAX (64 * WH_MIB)
#define HELD_BYTES_MAX (256 * WH_MIB)

/* A refused body is read and dropped up to this size. Closing on it could lose the response. */
#define DROPPED_BYTES_MAX (2 * WH_MIB)

#define SECURITY_POLICY                                                             \
	"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " \
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

static const char *header(const struct wh_http_peer *peer, const char *name)
{
	return MHD_lookup_connection_value(peer->connection, MHD_HEADER_KIND, name);
}

static uint64_t announced_bytes(const struct wh_http_peer *peer)
{
	uint64_t bytes;

	wh_bytes_decimal(wh_text(header(peer, "Content-Length") ?: ""), &bytes);
	return bytes;
}

/* Once a second at most, and without the name, which may be a password in the wrong place. */
static void log_refusal(struct wh_http *http, const struct sockaddr *address)
{
	char host[NI_MAXHOST] = "";

	if (http->refusal_logged_s == wh_http_now_s())
		return;
	http->refusal_logged_s = wh_http_now_s();
	getnameinfo(address, sizeof(struct sockaddr_in6), host, sizeof(host), NULL, 0,
		    NI_NUMERICHOST);
	wh_desk_log(http->desk, "refused an HTTP login from %s", host);
}

static bool log_in(struct wh_http_peer *peer, const struct wh_http_head *head)
{
	struct wh_http_request *request = &peer->request;
	struct wh_http *http = peer->port->http;

	if (!wh_http_log_in(request, head)) {
		peer->wants_login = request->status == MHD_HTTP_UNAUTHORIZED;
		if (peer->wants_login && head->authorization != NULL)
			log_refusal(http, head->address);
		return false;
	}
	if (http->node == NULL) {
		json_t *status = wh_desk_status(http->desk);

		http->node = json_incref(json_object_get(status, "node"));
		json_decref(status);
	}
	request->node = json_string_value(http->node);
	request->https_expires_s =
		http->certificate != NULL ? http->certificate->expires_s : INT64_MAX;
	request->amqp_expires_s = atomic_load_explicit(&http->amqp_expires_s, memory_order_relaxed);
	request->x_reason = header(peer, "X-Reason");
	return request->node != NULL || wh_http_unavailable(request);
}

static void refuse_size(struct wh_http_peer *peer)
{
	wh_http_fail(&peer->request, MHD_HTTP_CONTENT_TOO_LARGE,
		     "the body of this request may have at most %zu bytes",
		     peer->route->body_bytes_max);
	wh_buffer_free(&peer->body);
	peer->route = NULL;
}

static void make_room_for_body(struct wh_http_peer *peer, size_t bytes)
{
	if (bytes == 0 || wh_buffer_reserve(&peer->body, bytes))
		return;
	wh_http_lack_room(&peer->request);
	wh_buffer_free(&peer->body);
	peer->route = NULL;
}

static bool has_body(const struct wh_http_peer *peer)
{
	return announced_bytes(peer) > 0 || header(peer, "Transfer-Encoding") != NULL;
}

static struct wh_http_head head_of(const struct wh_http_peer *peer, const char *method)
{
	return (struct wh_http_head){
		.method = method,
		.host = header(peer, "Host"),
		.authorization = header(peer, "Authorization"),
		.origin = header(peer, "Origin"),
		.fetch_site = header(peer, "Sec-Fetch-Site"),
		.content_type = header(peer, "Content-Type"),
		.user_agent = header(peer, "User-Agent"),
		.address = MHD_get_connection_info(peer->connection,
						   MHD_CONNECTION_INFO_CLIENT_ADDRESS)
				   ->client_addr,
	};
}

static const struct wh_http_route *admit(struct wh_http_peer *peer, const char *method)
{
	struct wh_http_request *request = &peer->request;
	struct wh_http_head head = head_of(peer, method);

	if (!wh_http_read_target(request, peer->target) || !wh_http_check_site(request, &head))
		return NULL;

	bool is_for_metrics = wh_http_is_for_metrics(request);

	peer->is_anonymous = is_for_metrics && request->segment_count == 1;
	if (!is_for_metrics && peer->port->kind == WH_HTTP_METRICS) {
		wh_http_not_found(request);
		return NULL;
	}
	if (peer->port->http->held_bytes[peer->is_anonymous] >
	    (peer->is_anonymous ? ANONYMOUS_HELD_BYTES_MAX : HELD_BYTES_MAX)) {
		wh_http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE,
			     "too many large requests are under way; try again later");
		return NULL;
	}
	return peer->is_anonymous || log_in(peer, &head)
		       ? wh_http_route(request, method, peer->allowed)
		       : NULL;
}

static void top_up(struct wh_http_request *request)
{
	bool had_rest = request->rest != NULL;

	wh_generator_fill(&request->rest, &request->out);
	if (had_rest && request->rest == NULL)
		wh_emit_finish(&request->out);
}

static ssize_t read_rest(void *context, uint64_t position, char *room, size_t room_bytes)
{
	struct wh_http_request *request = context;
	struct wh_buffer *out = &request->out;

	(void)position;
	top_up(request);
	if (out->failed)
		return MHD_CONTENT_READER_END_WITH_ERROR;

	size_t bytes = WH_MIN(out->size - (request->rest != NULL), room_bytes);

	memcpy(room, out->data, bytes);
	wh_buffer_drop(out, bytes);
	return bytes > 0 ? (ssize_t)bytes : MHD_CONTENT_READER_END_OF_STREAM;
}

static struct MHD_Response *response_of(struct wh_http_request *request)
{
	if (request->rest != NULL)
		return MHD_create_response_from_callback(
			MHD_SIZE_UNKNOWN, WH_BUFFER_SMALL_BYTES / 2, read_rest, request, NULL);
	return MHD_create_response_from_buffer(request->out.size, request->out.data,
					       MHD_RESPMEM_PERSISTENT);
}

/* The set of a user's virtual hosts may be large, and is borrowed only for one step of a request.
 */
static void forget_vhosts(struct wh_http_request *request)
{
	json_decref(request->user.vhosts);
	request->user.vhosts = NULL;
}

static enum MHD_Result respond(struct wh_http_peer *peer)
{
	struct wh_http_request *request = &peer->request;
	struct wh_buffer *out = &request->out;

	if (request->location.size > 0)
		wh_buffer_byte(&request->location, '\0');
	top_up(request);
	if (out->failed || request->location.failed)
		wh_http_lack_room(request);
	if (strcmp(request->content_type, WH_HTTP_JSON) == 0 && request->rest == NULL)
		wh_emit_finish(out);
	wh_buffer_free(&peer->body);
	forget_vhosts(request);
	wh_account_settle();
	wh_http_hold(peer, out->size);

	const char *headers[][2] = {
		{ "Content-Type", out->size > 0 ? request->content_type : NULL },
		{ "Location", (const char *)request->location.data },
		{ "Allow", request->status == MHD_HTTP_METHOD_NOT_ALLOWED ? peer->allowed : NULL },
		{ "WWW-Authenticate",
		  peer->wants_login ? "Basic realm=\"wirehare\", charset=\"UTF-8\"" : NULL },
		{ "Cache-Control", "no-store" },
		{ "X-Content-Type-Options", "nosniff" },
		{ "Content-Security-Policy", SECURITY_POLICY },
		{ "Cross-Origin-Resource-Policy", "same-origin" },
	};
	struct MHD_Response *response = response_of(request);
	enum MHD_Result result = response != NULL ? MHD_YES : MHD_NO;

	for (size_t at = 0; at < WH_COUNT_OF(headers) && result == MHD_YES; at++) {
		if (headers[at][1] != NULL)
			result = MHD_add_response_header(response, headers[at][0], headers[at][1]);
	}
	if (result == MHD_YES)
		result = MHD_queue_response(peer->connection, request->status, response);
	if (response != NULL)
		MHD_destroy_response(response);
	return result;
}

static enum MHD_Result on_head(struct wh_http_peer *peer, const char *method)
{
	peer->has_head = true;
	peer->request = (struct wh_http_request){ .desk = peer->port->http->desk,
						  .status = MHD_HTTP_OK,
						  .content_type = WH_HTTP_JSON };
	peer->route = admit(peer, method);
	if (peer->route != NULL && announced_bytes(peer) > peer->route->body_bytes_max)
		refuse_size(peer);
	if (peer->route != NULL)
		make_room_for_body(peer, announced_bytes(peer));
	if (has_body(peer))
		forget_vhosts(&peer->request);
	wh_http_hold(peer, peer->body.capacity);
	peer->deadline_s = wh_http_now_s() +
			   (peer->request.user.rights != 0 ? REQUEST_S : ANONYMOUS_REQUEST_S);
	if (peer->route == NULL &&
	    (announced_bytes(peer) > DROPPED_BYTES_MAX || header(peer, "Expect") != NULL))
		return respond(peer);
	return MHD_YES;
}

static enum MHD_Result on_body(struct wh_http_peer *peer, struct wh_bytes part)
{
	if (peer->route != NULL && peer->body.size + part.size > peer->route->body_bytes_max)
		refuse_size(peer);
	if (peer->route != NULL)
		make_room_for_body(peer, part.size);
	if (peer->route != NULL)
		wh_buffer_add(&peer->body, part);
	else
		peer->dropped_bytes += part.size;
	wh_http_hold(peer, peer->body.capacity);
	return peer->dropped_bytes <= DROPPED_BYTES_MAX &&
			       peer->port->http->held_bytes[false] <= 2 * HELD_BYTES_MAX
		       ? MHD_YES
		       : MHD_NO;
}

/* A user could hold back the end of a body until they have lost their rights. */
static void admit_again(struct wh_http_peer *peer, const char *method)
{
	struct wh_http_head head = head_of(peer, method);

	wh_http_user_clear(&peer->request.user);
	peer->route =
		log_in(peer, &head) ? wh_http_route(&peer->request, method, peer->allowed) : NULL;
}

enum MHD_Result wh_http_on_request(void *port __attribute__((unused)),
				   struct MHD_Connection *connection __attribute__((unused)),
				   const char *path __attribute__((unused)), const char *method,
				   const char *version __attribute__((unused)), const char *upload,
				   size_t *upload_bytes, void **context)
{
	struct wh_http_peer *peer = *context;
	struct wh_bytes part = wh_bytes_of(upload, *upload_bytes);

	if (peer == NULL || peer->target == NULL || peer->is_dropped)
		return MHD_NO;
	if (!peer->has_head)
		return on_head(peer, method);
	*upload_bytes = 0;
	if (part.size > 0)
		return on_body(peer, part);
	if (peer->route != NULL && has_body(peer) && !peer->is_anonymous)
		admit_again(peer, method);
	if (peer->route != NULL)
		wh_http_run(peer->route, &peer->request, wh_buffer_bytes(&peer->body));
	return respond(peer);
}
