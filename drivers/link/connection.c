/* The life of a connection: connecting, the handshake, and closing. */
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "dataplane/lib/assert.h"
#include "drivers/link/private.h"

#define LOOKUP_US (30 * WH_SECOND_US)
#define CONNECT_US (2500 * WH_MILLISECOND_US)     /* enough to repeat a lost SYN */
#define NEXT_ADDRESS_US (250 * WH_MILLISECOND_US) /* if the name has another (RFC 8305 5) */
#define HANDSHAKE_US (5 * WH_SECOND_US)
#define CLOSING_US (5 * WH_SECOND_US)

static unsigned number_of(const struct wh_link_connection *connection)
{
	return (unsigned)(connection - connection->driver->connections);
}

static void enter(struct wh_link_connection *connection, enum wh_link_phase phase, uint64_t for_us)
{
	connection->phase = phase;
	connection->deadline_us = for_us > 0 ? connection->driver->now_us + for_us : UINT64_MAX;
}

/* Links, inbound handshakes and closing connections each keep to their share, so there is room. */
static struct wh_link_connection *new_connection(struct wh_link_driver *driver)
{
	WH_ASSERT(driver->in_use != wh_low_bits(WH_LINK_CONNECTIONS_MAX));

	unsigned at = (unsigned)__builtin_ctzll(~driver->in_use);

	driver->in_use |= wh_bit(at);
	driver->connections[at] = (struct wh_link_connection){ .driver = driver, .fd = -1 };
	return &driver->connections[at];
}

static bool watch_socket(struct wh_link_connection *connection)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
				     .data.u32 = number_of(connection) };

	return setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) ==
		       0 &&
	       epoll_ctl(connection->driver->epoll_fd, EPOLL_CTL_ADD, connection->fd, &event) == 0;
}

static void close_socket(struct wh_link_connection *connection)
{
	if (connection->fd < 0)
		return;
	/* A child process between fork and exec would keep the socket's events coming. */
	epoll_ctl(connection->driver->epoll_fd, EPOLL_CTL_DEL, connection->fd, NULL);
	close(connection->fd);
	connection->fd = -1;
	connection->is_readable = connection->is_writable = connection->has_hung_up = false;
}

void wh_link_drop(struct wh_link_connection *connection)
{
	close_socket(connection);
	SSL_free(connection->ssl);
	BIO_free(connection->network);
	if (connection->link != NULL)
		connection->link->connection = NULL;
	connection->driver->in_use &= ~wh_bit(number_of(connection));
}

static void end(struct wh_link_connection *connection, enum wh_link_state state, const char *why)
{
	struct wh_link *link = connection->link;

	if (link != NULL) {
		snprintf(link->error, sizeof(link->error), "%s", why);
		wh_link_set_state(link, state);
	}
	wh_link_drop(connection);
}

/* A failure of TLS is logged by the side that listens, and its alert tells the other side. */
static void fail(struct wh_link_connection *connection, const char *why)
{
	bool has_alert = connection->network != NULL && BIO_ctrl_pending(connection->network) > 0;

	if (has_alert)
		wh_link_write_socket(connection);
	if (connection->is_inbound && connection->has_tls_failed)
		wh_link_log(connection, why);
	end(connection, WH_LINK_BROKEN, why);
}

static void start_handshake(struct wh_link_connection *connection)
{
	BIO *inner;

	connection->ssl = SSL_new(connection->driver->tls);
	if (connection->ssl == NULL ||
	    !BIO_new_bio_pair(&inner, WH_LINK_BATCH_BYTES, &connection->network,
			      WH_LINK_BATCH_BYTES)) {
		ERR_clear_error();
		end(connection, WH_LINK_BROKEN, strerror(ENOMEM));
		return;
	}
	SSL_set_bio(connection->ssl, inner, inner);
	if (connection->is_inbound) {
		SSL_set_accept_state(connection->ssl);
	} else {
		/* No authority is trusted, so a server that shows a certificate is refused. */
		SSL_set_verify(connection->ssl, SSL_VERIFY_PEER, NULL);
		SSL_set_connect_state(connection->ssl);
	}
	enter(connection, WH_LINK_PHASE_HANDSHAKE, HANDSHAKE_US);
}

static void note_connect_error(struct wh_link_connection *connection, int error)
{
	if (connection->connect_error == 0 || error != ECONNREFUSED)
		connection->connect_error = error;
	close_socket(connection);
}

void wh_link_dial_addresses(struct wh_link_connection *connection)
{
	const struct wh_link_addresses *addresses = &connection->addresses;

	while (connection->addresses_tried < addresses->count) {
		const union wh_link_sockaddr *peer = &addresses->all[connection->addresses_tried++];

		connection->fd =
			socket(peer->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (connection->fd >= 0 &&
		    (connect(connection->fd, &peer->any, sizeof(*peer)) == 0 ||
		     errno == EINPROGRESS) &&
		    watch_socket(connection)) {
			enter(connection, WH_LINK_PHASE_CONNECT,
			      connection->addresses_tried < addresses->count ? NEXT_ADDRESS_US
									     : CONNECT_US);
			return;
		}
		note_connect_error(connection, errno);
	}

	bool is_refused = connection->connect_error == ECONNREFUSED && !addresses->has_more;

	end(connection, is_refused ? WH_LINK_REFUSED : WH_LINK_BROKEN,
	    addresses->count == 0 ? addresses->error : strerror(connection->connect_error));
}

void wh_link_dial(struct wh_link *link)
{
	struct wh_link_driver *driver = link->driver;
	struct wh_link_connection *connection = new_connection(driver);

	connection->link = link;
	link->connection = connection;
	enter(connection, WH_LINK_PHASE_LOOKUP, LOOKUP_US);
	if (wh_link_lookups_start(&driver->lookups, link->address, driver->doorbell.fd,
				  &connection->addresses))
		wh_link_dial_addresses(connection);
}

static void serve_connect(struct wh_link_connection *connection)
{
	int error = ETIMEDOUT;

	if (connection->is_writable)
		getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &error,
			   &(socklen_t){ sizeof(error) });
	if (error == 0) {
		start_handshake(connection);
		return;
	}
	note_connect_error(connection, error);
	wh_link_dial_addresses(connection);
}

/* The first flight of a node proves that it has the secret, so such a handshake is spared. */
static uint64_t drop_order(const struct wh_link_connection *connection)
{
	return connection->deadline_us + (SSL_session_reused(connection->ssl) ? HANDSHAKE_US : 0);
}

/* Makes room among the connections without a link that are in `phase`, by dropping the oldest. */
static void make_room(struct wh_link_driver *driver, enum wh_link_phase phase, unsigned count_max)
{
	struct wh_link_connection *oldest = NULL;
	unsigned count = 0;

	WH_FOR_EACH_BIT(at, driver->in_use) {
		struct wh_link_connection *connection = &driver->connections[at];

		if (connection->phase != phase || connection->link != NULL)
			continue;
		count++;
		if (oldest == NULL || drop_order(connection) < drop_order(oldest))
			oldest = connection;
	}
	if (oldest != NULL && count >= count_max)
		wh_link_drop(oldest);
}

void wh_link_admit(struct wh_link_driver *driver, int fd, const union wh_link_sockaddr *peer)
{
	make_room(driver, WH_LINK_PHASE_HANDSHAKE, WH_LINK_HANDSHAKES_MAX);

	struct wh_link_connection *connection = new_connection(driver);

	connection->fd = fd;
	connection->peer = *peer;
	connection->is_inbound = connection->is_readable = connection->is_writable = true;
	if (watch_socket(connection))
		start_handshake(connection);
	else
		wh_link_drop(connection);
}

static void open_link(struct wh_link_connection *connection)
{
	/* Only the pre-shared key proves who the other side is. */
	if (!SSL_session_reused(connection->ssl)) {
		connection->has_tls_failed = true;
		fail(connection, wh_link_tls_failure(connection->ssl, false));
		return;
	}
	enter(connection, WH_LINK_PHASE_OPEN, 0);
	connection->needs_input = false;
	if (!connection->is_inbound) {
		wh_link_set_state(connection->link, WH_LINK_OPEN);
		return;
	}
	connection->link = wh_link_claim(connection->driver);
	if (connection->link == NULL) {
		wh_link_log(connection, "this node has too many links");
		wh_link_drop(connection);
		return;
	}
	connection->link->connection = connection;
	wh_link_announce_arrival(connection->link);
}

static void serve_handshake(struct wh_link_connection *connection)
{
	const char *why = wh_link_read_socket(connection);

	if (why != NULL) {
		fail(connection, "the other side hung up during the handshake");
		return;
	}

	int result = SSL_do_handshake(connection->ssl);

	if (result != 1 && SSL_get_error(connection->ssl, result) != SSL_ERROR_WANT_READ) {
		connection->has_tls_failed = true;
		fail(connection, wh_link_tls_failure(connection->ssl, false));
		return;
	}
	connection->needs_input = true;
	wh_link_write_socket(connection);
	if (result == 1)
		open_link(connection);
	else if (connection->driver->now_us >= connection->deadline_us)
		fail(connection,
		     "the other side does not answer the handshake; it is stalled, or is "
		     "not a wirehare node");
}

static void serve_open(struct wh_link_connection *connection)
{
	const char *why = wh_link_pump_input(connection);

	if (why == NULL)
		why = wh_link_pump_output(connection);
	if (why != NULL)
		fail(connection, why);
}

void wh_link_hang_up(struct wh_link_connection *connection)
{
	struct wh_link *link = connection->link;
	bool is_sound = connection->phase == WH_LINK_PHASE_OPEN;

	while (is_sound && wh_link_ring_used(&link->output) > 0 && wh_link_write_socket(connection))
		is_sound = wh_link_pump_output(connection) == NULL;
	if (!is_sound) {
		wh_link_drop(connection);
		return;
	}
	SSL_shutdown(connection->ssl);
	ERR_clear_error();
	make_room(connection->driver, WH_LINK_PHASE_CLOSING, WH_LINK_CLOSING_MAX);
	link->connection = NULL;
	connection->link = NULL;
	enter(connection, WH_LINK_PHASE_CLOSING, CLOSING_US);
}

/* Closing a socket with unread input resets it, and discards what it has yet to send. So input is
 * thrown away until the other side closes too. */
static void serve_closing(struct wh_link_connection *connection)
{
	bool has_ended = connection->driver->now_us >= connection->deadline_us;

	if (!connection->is_shut_down && wh_link_write_socket(connection)) {
		shutdown(connection->fd, SHUT_WR);
		connection->is_shut_down = true;
	}
	if (connection->is_readable) {
		ssize_t got = recv(connection->fd, NULL, WH_LINK_BATCH_BYTES, MSG_TRUNC);

		connection->is_readable = got > 0;
		has_ended |= got == 0 || (got < 0 && errno != EAGAIN);
	}
	if (has_ended)
		wh_link_drop(connection);
}

bool wh_link_has_work(const struct wh_link_connection *connection)
{
	switch (connection->phase) {
	case WH_LINK_PHASE_LOOKUP:
		return false;
	case WH_LINK_PHASE_CONNECT:
		return connection->is_writable;
	case WH_LINK_PHASE_HANDSHAKE:
		return connection->is_readable || !connection->needs_input ||
		       (connection->is_writable && BIO_ctrl_pending(connection->network) > 0);
	case WH_LINK_PHASE_OPEN:
		return wh_link_can_pump(connection);
	case WH_LINK_PHASE_CLOSING:
		return connection->is_readable ||
		       (connection->is_writable && !connection->is_shut_down);
	}
	return false;
}

void wh_link_serve(struct wh_link_connection *connection)
{
	if (!wh_link_has_work(connection) && connection->driver->now_us < connection->deadline_us)
		return;
	switch (connection->phase) {
	case WH_LINK_PHASE_LOOKUP:
		end(connection, WH_LINK_BROKEN, "the lookup of the host name timed out");
		break;
	case WH_LINK_PHASE_CONNECT:
		serve_connect(connection);
		break;
	case WH_LINK_PHASE_HANDSHAKE:
		serve_handshake(connection);
		break;
	case WH_LINK_PHASE_OPEN:
		serve_open(connection);
		break;
	case WH_LINK_PHASE_CLOSING:
		serve_closing(connection);
		break;
	}
}
