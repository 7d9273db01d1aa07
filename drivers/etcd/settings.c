/* Checks the etcd client's settings at start, so that a mistake does not look like an outage. */
#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdarg.h>
#include <unistd.h>

#include "drivers/etcd/private.h"

/* Owner: the caller of wh_etcd_configure. */
struct complaint {
	char *text;
	size_t bytes;
};

WH_PRINTF(2, 3) static bool refuse(struct complaint complaint, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(complaint.text, complaint.bytes, format, arguments);
	va_end(arguments);
	return false;
}

static bool is_https(const char *url)
{
	return strncasecmp(url, "https://", strlen("https://")) == 0;
}

/* Whether the URL is a scheme, a host and perhaps a port, and nothing more. */
static bool is_endpoint(const char *url)
{
	if (!is_https(url) && strncasecmp(url, "http://", strlen("http://")) != 0)
		return false;
	if (strpbrk(strstr(url, "//") + 2, "/?#") != NULL || url[strlen(url) - 1] == ':')
		return false;

	CURLU *parsed = curl_url();
	bool is_valid = parsed != NULL && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;

	curl_url_cleanup(parsed);
	return is_valid;
}

static bool add_endpoint(struct wh_etcd_client *client, struct wh_bytes text,
			 struct complaint complaint)
{
	const struct wh_etcd_settings *settings = &client->settings;

	if (client->endpoint_count == WH_ETCD_ENDPOINTS_MAX)
		return refuse(complaint, "there are over %d etcd endpoints", WH_ETCD_ENDPOINTS_MAX);

	char *url = client->endpoints[client->endpoint_count++];

	while (text.size > 0 && text.data[0] == ' ')
		text = wh_bytes_from(text, 1);
	while (text.size > 0 && strchr(" /", text.data[text.size - 1]) != NULL)
		text.size--;
	snprintf(url, WH_ETCD_URL_BYTES, "%.*s", WH_BYTES_ARGS(text));
	if (text.size >= WH_ETCD_URL_BYTES || !is_endpoint(url))
		return refuse(
			complaint,
			"the etcd endpoint '%s' must be http://HOST:PORT or https://HOST:PORT",
			url);
	if (!is_https(url) && (settings->ca_file != NULL || settings->certificate_file != NULL))
		return refuse(complaint,
			      "the etcd endpoint %s would not use the certificates; write https://",
			      url);
	return true;
}

static bool parse_endpoints(struct wh_etcd_client *client, struct complaint complaint)
{
	const char *at = client->settings.endpoints;

	/* The text is not repeated, since it may have a password. */
	if (strchr(at, '@') != NULL)
		return refuse(complaint,
			      "an etcd endpoint cannot have a user or a password; name the "
			      "user apart, and put the password in a file");
	for (;; at++) {
		size_t size = strcspn(at, ",");

		if (!add_endpoint(client, wh_bytes_of(at, size), complaint))
			return false;
		at += size;
		if (*at == '\0')
			return true;
	}
}

/* Returns the size, or -1 with a complaint. A pipe without a writer must not hold up the start. */
static ssize_t read_file(const char *what, const char *path, char *buffer, size_t bytes,
			 struct complaint complaint)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t size = fd < 0 ? -1 : pread(fd, buffer, bytes, 0);

	if (size < 0 && errno == ESPIPE)
		refuse(complaint,
		       "the etcd %s %s is a pipe; give a file, since a node reads it again after "
		       "being the primary",
		       what, path);
	else if (size < 0)
		refuse(complaint, "cannot read the etcd %s %s: %s", what, path, strerror(errno));
	if (fd >= 0)
		close(fd);
	return size;
}

static bool is_readable(const char *what, const char *path, struct complaint complaint)
{
	char first;

	return path == NULL || read_file(what, path, &first, 1, complaint) >= 0;
}

static bool is_utf8(const char *text)
{
	json_t *string = json_string(text);

	json_decref(string);
	return string != NULL;
}

/* A BOM and the end of the line are not part of the password. Spaces are. */
static bool read_password(struct wh_etcd_client *client, struct complaint complaint)
{
	const char *path = client->settings.password_file, *bom = "\xef\xbb\xbf";
	char *password = client->password;

	if ((client->settings.user == NULL) != (path == NULL))
		return refuse(complaint,
			      "an etcd user and its password file must be given together");
	if (path == NULL)
		return true;

	ssize_t size =
		read_file("password file", path, password, WH_ETCD_PASSWORD_BYTES, complaint);

	if (size < 0)
		return false;
	if (size == WH_ETCD_PASSWORD_BYTES)
		return refuse(complaint, "the etcd password file %s has over %d bytes", path,
			      WH_ETCD_PASSWORD_BYTES - 1);
	while (size > 0 && (password[size - 1] == '\n' || password[size - 1] == '\r'))
		password[--size] = '\0';
	if (strlen(password) != (size_t)size || !is_utf8(password))
		return refuse(complaint, "the etcd password file %s must be saved as UTF-8", path);
	if (strncmp(password, bom, strlen(bom)) == 0)
		memmove(password, password + strlen(bom), (size_t)size - strlen(bom) + 1);
	if (password[0] == '\0' || strpbrk(password, "\r\n") != NULL)
		return refuse(complaint,
			      "the etcd password file %s must have the password on one line", path);
	if (client->settings.user[0] == '\0' || !is_utf8(client->settings.user))
		return refuse(complaint, "the etcd user must be a name in UTF-8");
	return true;
}

static bool load_certificates(SSL_CTX *context, const struct wh_etcd_settings *settings,
			      struct complaint complaint)
{
	const char *ca = settings->ca_file, *certificate = settings->certificate_file;
	const char *key = settings->key_file != NULL ? settings->key_file : certificate;

	if (ca != NULL && !SSL_CTX_load_verify_file(context, ca))
		return refuse(complaint, "the etcd CA file %s has no certificate in PEM form", ca);
	if (certificate == NULL)
		return key == NULL ||
		       refuse(complaint, "the etcd key %s needs its certificate", key);
	/* With an empty passphrase, OpenSSL does not ask for one at the terminal. */
	SSL_CTX_set_default_passwd_cb_userdata(context, "");
	if (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM))
		return refuse(complaint,
			      "%s has no private key for etcd in PEM form and without a passphrase",
			      key);
	if (!SSL_CTX_use_certificate_chain_file(context, certificate))
		return refuse(complaint, "%s has no usable certificate for etcd in PEM form",
			      certificate);
	if (!SSL_CTX_check_private_key(context))
		return refuse(complaint, "the etcd key %s does not belong to the certificate %s",
			      key, certificate);
	return true;
}

/* libcurl reads these files only when it connects, and again for each connection. */
static bool check_certificates(const struct wh_etcd_settings *settings, struct complaint complaint)
{
	if (!is_readable("CA file", settings->ca_file, complaint) ||
	    !is_readable("certificate", settings->certificate_file, complaint) ||
	    !is_readable("key", settings->key_file, complaint))
		return false;

	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	bool is_valid = context != NULL ? load_certificates(context, settings, complaint)
					: refuse(complaint, "OpenSSL cannot set up TLS");

	SSL_CTX_free(context);
	ERR_clear_error();
	return is_valid;
}

bool wh_etcd_configure(struct wh_etcd_client *client, char *error, size_t error_bytes)
{
	const char *cluster = client->settings.cluster_name;
	struct complaint complaint;

	complaint.text = error;
	complaint.bytes = error_bytes;
	if (cluster[0] == '\0' || strchr(cluster, '/') != NULL ||
	    strlen(cluster) >= WH_ETCD_NAME_BYTES ||
	    strlen(client->settings.node_name) >= WH_ETCD_NAME_BYTES)
		return refuse(complaint,
			      "the names of a cluster and a node have 1 to %d bytes, and no slash",
			      WH_ETCD_NAME_BYTES - 1);
	snprintf(client->record_key, sizeof(client->record_key), "wirehare/%s/record", cluster);
	snprintf(client->alive_key, sizeof(client->alive_key), "wirehare/%s/alive", cluster);
	return parse_endpoints(client, complaint) && read_password(client, complaint) &&
	       check_certificates(&client->settings, complaint);
}
