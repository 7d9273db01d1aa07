/* libcurl's parser is not used, because it refuses "amqp://", which names no host. */
#include "control/mgmt/shovel/uri.h"

#include <ctype.h>
#include <stdlib.h>

#include "control/meta/arguments.h"
#include "control/mgmt/buffer.h"

#define AMQP_PORT 5672
#define AMQPS_PORT 5671
#define HEARTBEAT_S 60
#define TIMEOUT_MS 10000
#define TIMEOUT_MAX_MS 600000

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define DECODE(text, array) decode(text, array, sizeof(array))

/* Still encoded. The `data` of a part that is absent is NULL. Owner: the caller. */
struct parts {
	struct wh_bytes scheme, user, password, address, vhost, query;
};

/* Ends the text before its first `separator`, and returns what followed that. */
static struct wh_bytes cut(struct wh_bytes *text, char separator)
{
	const uint8_t *at = text->size > 0 ? memchr(text->data, separator, text->size) : NULL;

	if (at == NULL)
		return (struct wh_bytes){ 0 };

	struct wh_bytes rest = wh_bytes_from(*text, (size_t)(at - text->data) + 1);

	text->size -= rest.size + 1;
	return rest;
}

static bool is(struct wh_bytes text, const char *word)
{
	return wh_bytes_equal(text, wh_text(word));
}

static const char *split(struct wh_bytes text, struct parts *parts)
{
	*parts = (struct parts){ text };
	text = cut(&parts->scheme, ':');
	if ((!is(parts->scheme, "amqp") && !is(parts->scheme, "amqps")) ||
	    !wh_bytes_start_with(text, wh_text("//")))
		return "it must start with amqp:// or amqps://";
	text = wh_bytes_from(text, 2);

	struct wh_bytes after_login = cut(&text, '@');

	if (after_login.data != NULL) {
		/* Otherwise a part of the password would be shown, as a host or a virtual host. */
		if (memchr(text.data, '/', text.size) || memchr(text.data, '?', text.size) ||
		    memchr(after_login.data, '@', after_login.size))
			return "write @, / and ? in a name or a password as %40, %2F and %3F";
		parts->password = cut(&text, ':');
		parts->user = text;
		text = after_login;
	}
	parts->query = cut(&text, '?');
	parts->vhost = cut(&text, '/');
	parts->address = text;
	return NULL;
}

static bool decode(struct wh_bytes text, char *out, size_t capacity)
{
	size_t size = 0;

	for (size_t at = 0; at < text.size; at++) {
		uint8_t byte = text.data[at];

		if (byte == '%') {
			if (text.size - at < 3 || !isxdigit(text.data[at + 1]) ||
			    !isxdigit(text.data[at + 2]))
				return false;

			char digits[] = { (char)text.data[at + 1], (char)text.data[at + 2], '\0' };

			byte = (uint8_t)strtoul(digits, NULL, 16);
			at += 2;
		}
		if (byte == '\0' || size + 1 == capacity)
			return false;
		out[size++] = (char)byte;
	}
	out[size] = '\0';
	return true;
}

static bool read_number(struct wh_bytes text, unsigned lowest, unsigned highest, unsigned *out)
{
	uint64_t number;

	if (text.size == 0 || wh_bytes_decimal(text, &number) != text.size || number < lowest ||
	    number > highest)
		return false;
	*out = (unsigned)number;
	return true;
}

static bool is_host(const char *host)
{
	if (host[0] == '[')
		return strcmp(host + 1 + strspn(host + 1, "0123456789abcdefABCDEF:."), "]") == 0;
	return host[strspn(host, HOST_CHARACTERS)] == '\0';
}

static bool read_address(struct wh_bytes address, struct wh_uri *uri)
{
	const uint8_t *colon = memrchr(address.data, ':', address.size);

	if (colon != NULL && address.data[address.size - 1] != ']') {
		size_t host_bytes = (size_t)(colon - address.data);

		if (host_bytes == 0 ||
		    !read_number(wh_bytes_from(address, host_bytes + 1), 1, UINT16_MAX, &uri->port))
			return false;
		address.size = host_bytes;
	}
	return DECODE(address, uri->host) && is_host(uri->host);
}

static bool read_parameter(struct wh_bytes name, struct wh_bytes value, struct wh_uri *uri)
{
	if (is(name, "heartbeat"))
		return read_number(value, 0, UINT16_MAX, &uri->heartbeat_s);
	if (is(name, "connection_timeout"))
		return read_number(value, 1, TIMEOUT_MAX_MS, &uri->timeout_ms);
	if (is(name, "cacertfile"))
		return DECODE(value, uri->ca_file);
	if (is(name, "certfile"))
		return DECODE(value, uri->cert_file);
	if (is(name, "keyfile"))
		return DECODE(value, uri->key_file);
	if (is(name, "password"))
		return DECODE(value, uri->key_password);
	if (is(name, "server_name_indication"))
		return is(value, "disable") ||
		       (DECODE(value, uri->server_name) && is_host(uri->server_name));
	if (is(name, "verify")) {
		uri->verifies_peer = !is(value, "verify_none");
		return !uri->verifies_peer || is(value, "verify_peer");
	}
	if (is(name, "auth_mechanism")) {
		uri->is_external = is(value, "external") || is(value, "EXTERNAL");
		return uri->is_external ||
		       wh_word_index(value, WH_NAMES("plain", "PLAIN", "amqplain")) >= 0;
	}
	return wh_word_index(name, WH_NAMES("channel_max", "frame_max", "depth",
					    "fail_if_no_peer_cert")) >= 0;
}

const char *wh_uri_parse(struct wh_bytes text, struct wh_uri *uri)
{
	struct parts parts;
	const char *problem = split(text, &parts);

	if (problem != NULL)
		return problem;
	*uri = (struct wh_uri){ is(parts.scheme, "amqps"), true, .heartbeat_s = HEARTBEAT_S,
				.timeout_ms = TIMEOUT_MS };
	uri->port = uri->is_tls ? AMQPS_PORT : AMQP_PORT;
	if (!read_address(parts.address, uri))
		return "its host or port is not valid";

	struct wh_bytes guest = wh_text(wh_uri_is_local(uri) ? "" : "guest");

	if (!DECODE(parts.user.data != NULL ? parts.user : guest, uri->user) ||
	    !DECODE(parts.password.data != NULL ? parts.password : guest, uri->password) ||
	    !DECODE(parts.vhost.size > 0 ? parts.vhost : wh_text("/"), uri->vhost))
		return "a name or the password has over 255 bytes, or a % without two hex digits";
	for (struct wh_bytes name = parts.query, rest; name.size > 0; name = rest) {
		rest = cut(&name, '&');

		struct wh_bytes value = cut(&name, '=');

		if (!read_parameter(name, value, uri))
			return "its query has an unknown parameter, or a value that is not valid";
	}
	if (is(parts.password, WH_URI_HIDDEN) || strcmp(uri->key_password, WH_URI_HIDDEN) == 0)
		return "give the real password in place of the " WH_URI_HIDDEN " of a listing";
	return NULL;
}

static void add_query(struct wh_buffer *out, struct wh_bytes query)
{
	uint8_t separator = '?';

	for (struct wh_bytes rest; query.size > 0; query = rest, separator = '&') {
		rest = cut(&query, '&');
		wh_buffer_byte(out, separator);
		wh_buffer_add(out, wh_bytes_start_with(query, wh_text("password="))
					   ? wh_text("password=" WH_URI_HIDDEN)
					   : query);
	}
}

static json_t *show(struct wh_bytes text, bool is_whole)
{
	struct wh_buffer out = { 0 };
	struct parts parts;

	if (split(text, &parts) != NULL)
		return json_string(WH_URI_HIDDEN);
	wh_buffer_add(&out, parts.scheme);
	wh_buffer_text(&out, "://");
	if (is_whole && parts.user.data != NULL) {
		wh_buffer_add(&out, parts.user);
		wh_buffer_text(&out, parts.password.data != NULL ? ":" WH_URI_HIDDEN "@" : "@");
	}
	wh_buffer_add(&out, parts.address);
	wh_buffer_text(&out, parts.vhost.data != NULL ? "/" : "");
	wh_buffer_add(&out, parts.vhost);
	if (is_whole)
		add_query(&out, parts.query);

	json_t *shown = wh_json_text(wh_buffer_bytes(&out));

	wh_buffer_free(&out);
	return shown;
}

json_t *wh_uri_redacted(struct wh_bytes text)
{
	return show(text, true);
}

json_t *wh_uri_address(struct wh_bytes text)
{
	return show(text, false);
}
