/* Builds an OpenSSL context from the operator's files, and explains what is wrong with them. */
#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "drivers/tls/engine.h"

/* Forward secrecy and authenticated encryption only, the fastest first. */
#define CIPHERS_1_2 "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20"
#define CIPHERS_1_3 "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define CIPHER_LIST_BYTES 512 /* holds all the names of either list */

/* Bounded because a client's certificate chain is kept for the life of its connection. */
#define PEER_CHAIN_BYTES_MAX (32 * WH_KIB)

/* Owner: load_key. */
struct password {
	const char *text;
	bool was_needed;
};

static const char *openssl_reason(void)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	if (ERR_GET_REASON(ERR_peek_error()) == PEM_R_NO_START_LINE)
		return "it holds no certificate in PEM form";
	return reason != NULL ? reason : "OpenSSL cannot read it";
}

static bool refuse(char *error, const char *what, const char *file, const char *why)
{
	snprintf(error, WH_TLS_ERROR_BYTES, "cannot use the TLS %s %s: %s", what, file, why);
	return false;
}

/* Accepts only a regular file, because opening a pipe could block for ever. */
static bool is_readable(char *error, const char *what, const char *file)
{
	struct stat status;

	if (stat(file, &status) != 0 || access(file, R_OK) != 0)
		return refuse(error, what, file, strerror(errno));
	return S_ISREG(status.st_mode) || refuse(error, what, file, "it is not a regular file");
}

/* Replaces OpenSSL's password callback, which would prompt on the terminal. */
static int give_password(char *to, int room, int is_writing, void *argument)
{
	struct password *password = argument;

	(void)is_writing;
	if (password == NULL)
		return -1;
	password->was_needed = true;
	if (password->text == NULL || strlen(password->text) >= (size_t)room)
		return -1;
	return snprintf(to, (size_t)room, "%s", password->text);
}

static bool load_certificate(SSL_CTX *ssl, const char *file, char *error)
{
	return is_readable(error, "certificate", file) &&
	       (SSL_CTX_use_certificate_chain_file(ssl, file) == 1 ||
		refuse(error, "certificate", file, openssl_reason()));
}

static bool load_key(SSL_CTX *ssl, const struct wh_tls_settings *settings, char *error)
{
	const char *file = settings->key_file, *why = NULL;
	struct password password = { settings->key_password };

	if (!is_readable(error, "key", file))
		return false;

	BIO *source = BIO_new_file(file, "r");
	EVP_PKEY *key = source != NULL
				? PEM_read_bio_PrivateKey(source, NULL, give_password, &password)
				: NULL;

	if (key == NULL && !password.was_needed)
		why = "it holds no private key in PEM form";
	else if (key == NULL && password.text == NULL)
		why = "it is encrypted, and ssl_options.password is not set";
	else if (key == NULL)
		why = "the password is wrong";
	else if (X509_check_private_key(SSL_CTX_get0_certificate(ssl), key) != 1)
		why = "it does not match the certificate";
	else if (SSL_CTX_use_PrivateKey(ssl, key) != 1)
		why = openssl_reason();
	EVP_PKEY_free(key);
	BIO_free(source);
	return why == NULL || refuse(error, "key", file, why);
}

/* Only the CAs in this file are trusted, and not the system's. */
static bool load_authorities(SSL_CTX *ssl, const char *file, char *error)
{
	return is_readable(error, "authorities", file) &&
	       (SSL_CTX_load_verify_file(ssl, file) == 1 ||
		refuse(error, "authorities", file, openssl_reason()));
}

static bool ask_for_certificates(SSL_CTX *ssl, const struct wh_tls_settings *settings, char *error)
{
	int require =
		settings->verify == WH_TLS_VERIFY_REQUIRED ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;

	if (settings->ca_file != NULL && !load_authorities(ssl, settings->ca_file, error))
		return false;
	if (settings->verify == WH_TLS_VERIFY_NONE)
		return true;
	SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER | require, NULL);
	SSL_CTX_set_verify_depth(ssl, (int)settings->intermediates_max);
	SSL_CTX_set_client_CA_list(ssl, SSL_load_client_CA_file(settings->ca_file));
	return true;
}

static bool is_listed(const SSL_CIPHER *cipher, const char *const *names)
{
	for (; *names != NULL; names++) {
		if (strcmp(*names, SSL_CIPHER_get_name(cipher)) == 0 ||
		    strcmp(*names, SSL_CIPHER_standard_name(cipher)) == 0)
			return true;
	}
	return false;
}

/* The operator's list can only remove ciphers. A TLS version that is left with none is disabled. */
static bool narrow_ciphers(SSL_CTX *ssl, const struct wh_tls_settings *settings, char *error)
{
	STACK_OF(SSL_CIPHER) *ours = SSL_CTX_get_ciphers(ssl);
	char for_1_2[CIPHER_LIST_BYTES] = "", for_1_3[CIPHER_LIST_BYTES] = "";

	for (int at = 0; at < sk_SSL_CIPHER_num(ours); at++) {
		const SSL_CIPHER *cipher = sk_SSL_CIPHER_value(ours, at);
		bool is_1_3 = SSL_CIPHER_get_kx_nid(cipher) == NID_kx_any;
		char *list = is_1_3 ? for_1_3 : for_1_2;
		size_t used = strlen(list);

		if (is_listed(cipher, settings->ciphers) &&
		    !(is_1_3 ? settings->refuses_1_3 : settings->refuses_1_2))
			snprintf(list + used, CIPHER_LIST_BYTES - used, "%s%s", used > 0 ? ":" : "",
				 SSL_CIPHER_get_name(cipher));
	}
	if (*for_1_2 == '\0' && *for_1_3 == '\0')
		return refuse(error, "ciphers in", "ssl_options.ciphers",
			      "none is served in these versions; list one with AES-GCM or "
			      "ChaCha20-Poly1305, and for TLS 1.2 with ECDHE");
	return ((*for_1_2 != '\0' ? SSL_CTX_set_cipher_list(ssl, for_1_2)
				  : SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION)) == 1 &&
		(*for_1_3 != '\0' ? SSL_CTX_set_ciphersuites(ssl, for_1_3)
				  : SSL_CTX_set_max_proto_version(ssl, TLS1_2_VERSION)) == 1) ||
	       refuse(error, "ciphers in", "ssl_options.ciphers", openssl_reason());
}

/* TLS sessions are not resumed, so each connection is verified against the current CAs. */
static struct wh_tls_context *create(const struct wh_tls_settings *settings, char *error)
{
	struct wh_tls_context *context = calloc(1, sizeof(*context));
	SSL_CTX *ssl = SSL_CTX_new(TLS_method());

	if (context == NULL || ssl == NULL || SSL_CTX_set_cipher_list(ssl, CIPHERS_1_2) != 1 ||
	    SSL_CTX_set_ciphersuites(ssl, CIPHERS_1_3) != 1) {
		snprintf(error, WH_TLS_ERROR_BYTES, "cannot set up TLS: %s", openssl_reason());
		ERR_clear_error();
		SSL_CTX_free(ssl);
		free(context);
		return NULL;
	}
	SSL_CTX_set_min_proto_version(ssl, settings->refuses_1_2 ? TLS1_3_VERSION : TLS1_2_VERSION);
	SSL_CTX_set_max_proto_version(ssl, settings->refuses_1_3 ? TLS1_2_VERSION : TLS1_3_VERSION);
	SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
					 SSL_OP_NO_COMPRESSION | SSL_OP_CIPHER_SERVER_PREFERENCE |
					 SSL_OP_PRIORITIZE_CHACHA);
	SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(ssl, 0);
	SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
	SSL_CTX_set_max_cert_list(ssl, PEER_CHAIN_BYTES_MAX);
	SSL_CTX_set_default_passwd_cb(ssl, give_password);
	context->ssl = ssl;
	context->login_from = settings->login_from;
	return context;
}

static struct wh_tls_context *keep_if_usable(struct wh_tls_context *context, bool is_usable)
{
	ERR_clear_error();
	if (is_usable)
		return context;
	wh_tls_context_free(context);
	return NULL;
}

struct wh_tls_context *wh_tls_server_context(const struct wh_tls_settings *settings,
					     char error[WH_TLS_ERROR_BYTES])
{
	struct wh_tls_context *context = create(settings, error);

	if (context == NULL)
		return NULL;
	context->is_server = true;
	return keep_if_usable(context,
			      load_certificate(context->ssl, settings->certificate_file, error) &&
				      load_key(context->ssl, settings, error) &&
				      ask_for_certificates(context->ssl, settings, error) &&
				      (settings->ciphers == NULL ||
				       narrow_ciphers(context->ssl, settings, error)));
}

struct wh_tls_context *wh_tls_client_context(const char *ca_file, const char *host,
					     char error[WH_TLS_ERROR_BYTES])
{
	struct wh_tls_context *context = create(&(struct wh_tls_settings){ 0 }, error);

	if (context == NULL || ca_file == NULL)
		return context;

	X509_VERIFY_PARAM *expected = SSL_CTX_get0_param(context->ssl);
	bool is_named = X509_VERIFY_PARAM_set1_ip_asc(expected, host) == 1 ||
			X509_VERIFY_PARAM_set1_host(expected, host, 0) == 1 ||
			refuse(error, "host", host, "it is neither a name nor an address");

	ERR_clear_error();
	SSL_CTX_set_verify(context->ssl, SSL_VERIFY_PEER, NULL);
	return keep_if_usable(context, is_named && load_authorities(context->ssl, ca_file, error));
}

/* A date that cannot be parsed counts as expired. */
static int64_t expiry_s(const X509 *certificate)
{
	struct tm date;

	return ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &date) == 1 ? timegm(&date) : 0;
}

int64_t wh_tls_context_expires_s(const struct wh_tls_context *context)
{
	int64_t earliest_s = expiry_s(SSL_CTX_get0_certificate(context->ssl));
	STACK_OF(X509) *chain = NULL;

	SSL_CTX_get0_chain_certs(context->ssl, &chain);
	for (int at = 0; at < sk_X509_num(chain); at++) {
		int64_t expires_s = expiry_s(sk_X509_value(chain, at));

		earliest_s = WH_MIN(earliest_s, expires_s);
	}
	return earliest_s;
}

void wh_tls_context_free(struct wh_tls_context *context)
{
	if (context != NULL)
		SSL_CTX_free(context->ssl);
	free(context);
}
