/* Reads the cluster's secret, and sets OpenSSL up to use it as an external pre-shared key
 * (RFC 8446 2.2). The key is HMAC-SHA256 of the secret under a fixed label. Each handshake also
 * exchanges ephemeral keys, so a stolen secret does not open recorded traffic. */
#include "drivers/link/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <unistd.h>

#include "dataplane/lib/utf8.h"
#include "drivers/link/link.h"

#define SECRET_BYTES_MAX (16 * WH_KIB)

/* With the CPU's AES instructions, this is the fastest suite of TLS 1.3. */
#define SUITE "TLS_AES_128_GCM_SHA256"
static const uint8_t suite_id[] = { 0x13, 0x01 };

static const char identity[] = "wirehare cluster";
static const char label[] = "wirehare link key";

/* Returns the size, or -errno. A pipe without a writer must not hold up the start. */
static ssize_t read_file(const char *path, uint8_t *buffer, size_t bytes)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return -errno;

	ssize_t size = pread(fd, buffer, bytes, 0);

	if (size < 0)
		size = -errno;
	close(fd);
	return size;
}

/* Drops what editors add: a BOM, the CR of each CRLF, and white space at the end. */
static size_t normalise(uint8_t *secret, size_t size)
{
	struct wh_bytes bom = wh_text("\xef\xbb\xbf");
	size_t at = wh_bytes_start_with(wh_bytes_of(secret, size), bom) ? bom.size : 0, kept = 0;

	for (; at < size; at++) {
		if (secret[at] == '\n') {
			while (kept > 0 && secret[kept - 1] == '\r')
				kept--;
		}
		secret[kept++] = secret[at];
	}
	while (kept > 0 && secret[kept - 1] != '\0' && strchr(" \t\r\n", secret[kept - 1]) != NULL)
		kept--;
	return kept;
}

/* A random secret may begin like a BOM, so the first two characters must look like ASCII too. */
static bool is_utf16(const uint8_t *text, size_t size)
{
	return size >= 6 && ((wh_get_be16(text) == 0xfffe && text[3] == 0 && text[5] == 0) ||
			     (wh_get_be16(text) == 0xfeff && text[2] == 0 && text[4] == 0));
}

/* White space around a text does not count. But random bytes may happen to end in some. */
static size_t counted_bytes(const uint8_t *secret, size_t size, size_t file_bytes)
{
	return wh_utf8_prefix(wh_bytes_of(secret, size)) == size ? size : file_bytes;
}

static bool derive_key(const char *path, uint8_t *key, char *error, size_t error_bytes)
{
	uint8_t secret[SECRET_BYTES_MAX + 1] = { 0 };
	ssize_t got = read_file(path, secret, sizeof(secret));
	size_t size = got > 0 ? normalise(secret, (size_t)got) : 0;
	bool is_derived = false;

	if (got == -ESPIPE)
		snprintf(error, error_bytes,
			 "the cluster secret %s is a pipe; give a file, since a node reads it "
			 "again after being the primary",
			 path);
	else if (got < 0)
		snprintf(error, error_bytes, "cannot read the cluster secret %s: %s", path,
			 strerror((int)-got));
	else if ((size_t)got > SECRET_BYTES_MAX)
		snprintf(error, error_bytes,
			 "the cluster secret %s has over %zu bytes; is it the right file?", path,
			 SECRET_BYTES_MAX);
	else if (is_utf16(secret, size))
		snprintf(error, error_bytes, "the cluster secret %s is in UTF-16; save it as UTF-8",
			 path);
	else if (counted_bytes(secret, size, (size_t)got) < WH_LINK_SECRET_BYTES_MIN)
		snprintf(
			error, error_bytes,
			"the cluster secret %s has %zu bytes, and needs at least %d; make one with "
			"`openssl rand -hex 32`, and copy it to every node",
			path, size, WH_LINK_SECRET_BYTES_MIN);
	else if (HMAC(EVP_sha256(), label, sizeof(label) - 1, secret, size, key, NULL) == NULL)
		snprintf(error, error_bytes, "OpenSSL cannot derive a key from the cluster secret");
	else
		is_derived = true;
	OPENSSL_cleanse(secret, sizeof(secret));
	return is_derived;
}

static SSL_SESSION *new_session(SSL *ssl)
{
	const uint8_t *key = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
	SSL_SESSION *session = SSL_SESSION_new();

	if (session != NULL && SSL_SESSION_set1_master_key(session, key, SHA256_DIGEST_LENGTH) &&
	    SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, suite_id)) &&
	    SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
		return session;
	SSL_SESSION_free(session);
	return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *digest, const uint8_t **name, size_t *name_bytes,
		     SSL_SESSION **session)
{
	(void)digest; /* there is only one suite */
	*name = (const uint8_t *)identity;
	*name_bytes = sizeof(identity) - 1;
	*session = new_session(ssl);
	return *session != NULL;
}

/* Without a session the handshake fails, because the context has no certificate. */
static int find_key(SSL *ssl, const uint8_t *name, size_t name_bytes, SSL_SESSION **session)
{
	bool is_ours = wh_bytes_equal(wh_bytes_of(name, name_bytes), wh_text(identity));

	*session = is_ours ? new_session(ssl) : NULL;
	return 1;
}

static bool configure(SSL_CTX *context)
{
	SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
	SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_psk_use_session_callback(context, offer_key);
	SSL_CTX_set_psk_find_session_callback(context, find_key);
	return SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
	       SSL_CTX_set_ciphersuites(context, SUITE) && SSL_CTX_set_num_tickets(context, 0);
}

SSL_CTX *wh_link_tls_create(const char *secret_file, char *error, size_t error_bytes)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());
	uint8_t *key = OPENSSL_zalloc(SHA256_DIGEST_LENGTH);

	if (context == NULL || key == NULL || !configure(context) ||
	    !SSL_CTX_set_app_data(context, key))
		snprintf(error, error_bytes, "OpenSSL cannot set up TLS 1.3 with %s", SUITE);
	else if (derive_key(secret_file, key, error, error_bytes))
		return context;
	OPENSSL_free(key);
	SSL_CTX_free(context);
	ERR_clear_error();
	return NULL;
}

void wh_link_tls_destroy(SSL_CTX *context)
{
	if (context != NULL)
		OPENSSL_clear_free(SSL_CTX_get_app_data(context), SHA256_DIGEST_LENGTH);
	SSL_CTX_free(context);
}

const char *wh_link_tls_failure(const SSL *ssl, bool was_open)
{
	int reason = ERR_GET_REASON(ERR_peek_error());
	bool is_alert = (SSL_get_shutdown(ssl) & SSL_RECEIVED_SHUTDOWN) != 0;

	ERR_clear_error();
	if (reason == ERR_GET_REASON(ERR_R_MALLOC_FAILURE))
		return "there is not enough memory for TLS";
	if (reason == SSL_R_SSLV3_ALERT_BAD_RECORD_MAC || (was_open && is_alert))
		return "the other node received data that was damaged in transit; check the "
		       "network";
	if (reason == SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC || was_open)
		return "data from the other node was damaged in transit; check the network";
	/* Which alert answers a wrong key depends on the version of OpenSSL. */
	if (reason == SSL_R_BINDER_DOES_NOT_VERIFY || reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR ||
	    reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER)
		return "the two nodes have different cluster secrets; give every node a copy of "
		       "the "
		       "same file";
	return SSL_is_server(ssl) ? "it is not a wirehare node; this port is only for the cluster"
				  : "what answers there is not the cluster port of a wirehare node";
}
