/* The connections, their number and their deadlines. */
#include "control/mgmt/http/peer.h"

#include <stdlib.h>

/* How long a connection has to send a request's head. */
#define FIRST_HEAD_S 10
#define NEXT_HEAD_S 75

static void end_request(struct wh_http_peer *peer)
{
	wh_http_hold(peer, 0);
	free(peer->target);
	wh_buffer_free(&peer->body);
	wh_http_request_clear(&peer->request);
	*peer = (struct wh_http_peer){
		.next = peer->next,
		.port = peer->port,
		.connection = peer->connection,
		.certificate = peer->certificate,
		.deadline_s = peer->deadline_s,
		.is_dropped = peer->is_dropped,
	};
}

/* libmicrohttpd then finds it closed. */
static void drop(struct MHD_Connection *connection)
{
	shutdown(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
		 SHUT_RDWR);
}

void wh_http_drop_late_peers(struct wh_http *http)
{
	int64_t now = wh_http_now_s();

	for (struct wh_http_peer *peer = http->peers; peer != NULL; peer = peer->next) {
		if (!peer->is_dropped && now > peer->deadline_s) {
			peer->is_dropped = true;
			drop(peer->connection);
		}
	}
}

/* So that idle connections cannot lock the operator out, the one that is nearest its deadline
 * makes room, unless it is serving a user. */
static void make_room(struct wh_http *http)
{
	struct wh_http_peer *chosen = NULL;
	size_t count = 0;

	for (struct wh_http_peer *peer = http->peers; peer != NULL; peer = peer->next) {
		count += !peer->is_dropped;
		if (!peer->is_dropped && peer != http->peers &&
		    (peer->route == NULL || peer->request.user.rights == 0) &&
		    (chosen == NULL || peer->deadline_s <= chosen->deadline_s))
			chosen = peer;
	}
	/* The rest is for those that were dropped, until libmicrohttpd has noticed. */
	if (count <= http->settings->descriptors / 5 * 4)
		return;
	chosen = chosen != NULL ? chosen : http->peers;
	chosen->is_dropped = true;
	drop(chosen->connection);
}

static struct wh_http_peer *open_peer(struct wh_http_port *port, struct MHD_Connection *connection)
{
	struct wh_http_peer *peer = malloc(sizeof(*peer));
	struct wh_http *http = port->http;

	if (peer == NULL) {
		drop(connection);
		return NULL;
	}
	*peer = (struct wh_http_peer){ http->peers, port, connection,
				       .deadline_s = wh_http_now_s() + FIRST_HEAD_S };
	http->peers = peer;
	if (port->kind == WH_HTTP_SECURE) {
		peer->certificate = http->certificate;
		peer->certificate->holders++;
		gnutls_credentials_set(
			MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)
				->tls_session,
			GNUTLS_CRD_CERTIFICATE, peer->certificate->credentials);
	}
	make_room(http);
	return peer;
}

static void close_peer(struct wh_http_peer *peer)
{
	struct wh_http_peer **link = &peer->port->http->peers;

	while (*link != peer)
		link = &(*link)->next;
	*link = peer->next;
	end_request(peer);
	wh_http_certificate_release(peer->certificate);
	free(peer);
}

void wh_http_on_connection(void *port, struct MHD_Connection *connection, void **context,
			   enum MHD_ConnectionNotificationCode event)
{
	if (event == MHD_CONNECTION_NOTIFY_STARTED)
		*context = open_peer(port, connection);
	else if (*context != NULL)
		close_peer(*context);
}

void *wh_http_on_target(void *port __attribute__((unused)), const char *target,
			struct MHD_Connection *connection)
{
	struct wh_http_peer *peer =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;

	if (peer != NULL) {
		end_request(peer);
		peer->target = strdup(target != NULL ? target : "");
	}
	return peer;
}

void wh_http_on_completed(void *port __attribute__((unused)),
			  struct MHD_Connection *connection __attribute__((unused)), void **context,
			  enum MHD_RequestTerminationCode why __attribute__((unused)))
{
	struct wh_http_peer *peer = *context;

	if (peer != NULL) {
		end_request(peer);
		peer->deadline_s = wh_http_now_s() + NEXT_HEAD_S;
	}
}
