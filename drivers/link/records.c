/* Moves the bytes of an open link between its rings and its socket, through TLS. */
#include <errno.h>

#include "drivers/link/private.h"

/* A full record, with its header and tag, and a KeyUpdate before it. */
#define RECORD_ROOM_BYTES (SSL3_RT_MAX_PLAIN_LENGTH + 256)

/* A link lives long enough to pass what is safe for one AES-GCM key (RFC 8446 5.5), and OpenSSL
 * does not change keys by itself. A change costs less than one full record. */
#define RECORDS_PER_KEY 4096

static const char closed[] = "the other node closed the link";

const char *wh_link_read_socket(struct wh_link_connection *connection)
{
	char *space;

	if (!connection->is_readable || !connection->needs_input)
		return NULL;

	size_t room = (size_t)BIO_nwrite0(connection->network, &space);
	ssize_t got = recv(connection->fd, space, room, 0);

	if (got == 0)
		return connection->send_error != 0 ? strerror(connection->send_error) : closed;
	if (got < 0) {
		connection->is_readable = false;
		return errno == EAGAIN ? NULL : strerror(errno);
	}
	BIO_nwrite(connection->network, &space, (int)got);
	connection->needs_input = false;
	/* A short read has emptied the socket, but no further event would tell of its end. */
	connection->is_readable = (size_t)got == room || connection->has_hung_up;
	return NULL;
}

/* After an error, output is thrown away. The link ends only when its input has been read. */
bool wh_link_write_socket(struct wh_link_connection *connection)
{
	while (BIO_ctrl_pending(connection->network) > 0) {
		if (!connection->is_writable)
			return false;

		char *data;
		ssize_t size = BIO_nread0(connection->network, &data);
		ssize_t sent = connection->send_error != 0
				       ? size
				       : send(connection->fd, data, (size_t)size, MSG_NOSIGNAL);

		if (sent < 0 && errno != EAGAIN) {
			connection->send_error = errno;
			connection->is_readable = connection->has_hung_up = true;
			shutdown(connection->fd, SHUT_RDWR);
			continue;
		}
		if (sent > 0)
			BIO_nread(connection->network, &data, (int)sent);
		connection->is_writable = sent == size;
	}
	return true;
}

static const char *tls_failure(struct wh_link_connection *connection)
{
	connection->has_tls_failed = true;
	return wh_link_tls_failure(connection->ssl, true);
}

static const char *decrypt_batch(struct wh_link_connection *connection)
{
	struct wh_link_ring *ring = &connection->link->input;

	while (!connection->needs_input) {
		struct wh_link_span space = wh_link_ring_space(ring);
		size_t got;

		if (space.size == 0)
			break;
		if (SSL_read_ex(connection->ssl, space.data, space.size, &got)) {
			wh_link_ring_produce(ring, got);
			connection->needs_input = SSL_pending(connection->ssl) == 0 &&
						  BIO_ctrl_wpending(connection->network) == 0;
			continue;
		}

		int error = SSL_get_error(connection->ssl, 0);

		if (error != SSL_ERROR_WANT_READ)
			return error == SSL_ERROR_ZERO_RETURN ? closed : tls_failure(connection);
		connection->needs_input = true;
	}
	return NULL;
}

const char *wh_link_pump_input(struct wh_link_connection *connection)
{
	struct wh_link *link = connection->link;
	uint64_t written_before = wh_link_ring_written(&link->input);
	const char *why = wh_link_read_socket(connection);

	if (why == NULL)
		why = decrypt_batch(connection);
	if (wh_link_ring_written(&link->input) != written_before)
		wh_link_announce_input(link);
	return why;
}

/* A record is begun only if all of it fits, so OpenSSL never has to repeat a write. */
static const char *encrypt_batch(struct wh_link_connection *connection)
{
	struct wh_link_ring *ring = &connection->link->output;

	while (BIO_ctrl_pending(connection->network) + RECORD_ROOM_BYTES <= WH_LINK_BATCH_BYTES) {
		struct wh_link_span data = wh_link_ring_data(ring);
		size_t size = WH_MIN(data.size, SSL3_RT_MAX_PLAIN_LENGTH);

		if (size == 0)
			break;
		if (++connection->records % RECORDS_PER_KEY == 0 &&
		    !SSL_key_update(connection->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
			return tls_failure(connection);
		if (!SSL_write_ex(connection->ssl, data.data, size, &size))
			return tls_failure(connection);
		wh_link_ring_consume(ring, size);
	}
	return NULL;
}

/* A batch is encrypted only when the last has left, so that it lies in one piece. */
const char *wh_link_pump_output(struct wh_link_connection *connection)
{
	struct wh_link *link = connection->link;
	uint64_t read_before = wh_link_ring_read(&link->output);

	if (!wh_link_write_socket(connection) || wh_link_ring_used(&link->output) == 0)
		return NULL;

	const char *why = encrypt_batch(connection);

	wh_link_announce_room(link, read_before);
	wh_link_write_socket(connection);
	return why;
}

bool wh_link_can_pump(const struct wh_link_connection *connection)
{
	const struct wh_link *link = connection->link;

	if (connection->needs_input ? connection->is_readable : wh_link_ring_room(&link->input) > 0)
		return true;
	if (BIO_ctrl_pending(connection->network) > 0)
		return connection->is_writable;
	return wh_link_ring_used(&link->output) > 0;
}
