/* Calls of etcd's JSON gateway: the transfer, the choice of an endpoint, and logging in. */
#include <stdarg.h>
#include <stdlib.h>

#include "drivers/etcd/private.h"

#define CALL_MS 1000L

/* A member in a container may come back at another address, and libcurl would keep the old one for
 * a minute. A connection that lasts needs no lookup. */
#define ADDRESS_KEPT_S 1L
#define TOKEN_BYTES_MAX 4096
#define LOGIN "auth/authenticate"

/* From the least telling failure to the most. */
enum outcome {
	UNREACHABLE,
	FAILED,      /* another endpoint may do better */
	REFUSED,     /* every member of etcd would say the same */
	NEEDS_LOGIN, /* the token is missing or has expired */
	NEEDS_NO_LOGIN,
	ANSWERED,
};

bool wh_etcd_fail(struct wh_etcd_client *client, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(client->error, sizeof(client->error), format, arguments);
	va_end(arguments);
	for (char *at = client->error; *at != '\0'; at++) {
		if (*at < ' ' || *at > '~')
			*at = *at == '\n' ? ' ' : '?';
	}
	return false;
}

static const char *url_of(const struct wh_etcd_client *client)
{
	return client->endpoints[client->endpoint];
}

static enum outcome fail(struct wh_etcd_client *client, enum outcome outcome, const char *why)
{
	wh_etcd_fail(client, "%s: %s", url_of(client), why);
	return outcome;
}

static size_t on_data(const char *data, size_t size, size_t count, void *argument)
{
	struct wh_etcd_client *client = argument;
	size_t bytes = size * count;

	if (bytes > WH_ETCD_RESPONSE_BYTES - client->response_bytes)
		return 0;
	memcpy(client->response + client->response_bytes, data, bytes);
	client->response_bytes += bytes;
	return bytes;
}

static curl_socket_t open_socket(void *argument, curlsocktype purpose,
				 struct curl_sockaddr *address)
{
	(void)argument, (void)purpose;
	return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

/* `token` may be NULL. */
static bool set_headers(struct wh_etcd_client *client, const char *token)
{
	char line[TOKEN_BYTES_MAX + 32];

	snprintf(line, sizeof(line), "Authorization: %s", token != NULL ? token : "");
	curl_slist_free_all(client->headers);
	client->headers = curl_slist_append(NULL, "Content-Type: application/json");
	return client->headers != NULL &&
	       (token == NULL || curl_slist_append(client->headers, line) != NULL);
}

#define SET(option, value) (curl_easy_setopt(client->curl, CURLOPT_##option, value) == CURLE_OK)

bool wh_etcd_http_open(struct wh_etcd_client *client)
{
	const struct wh_etcd_settings *settings = &client->settings;

	/* This also initialises libcurl, which is safe among threads since its version 7.84. */
	client->curl = curl_easy_init();
	client->multi = client->curl != NULL ? curl_multi_init() : NULL;
	if (client->multi == NULL || !set_headers(client, NULL))
		return false;
	/* A private authority is the only one that is trusted. */
	if (settings->ca_file != NULL && !(SET(CAINFO, settings->ca_file) && SET(CAPATH, NULL)))
		return false;
	/* Without QUICK_EXIT, ending a call would wait for its lookup of a host name. */
	return SET(PROTOCOLS_STR, "http,https") && SET(PROXY, "") && SET(NOSIGNAL, 1L) &&
	       SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(TIMEOUT_MS, CALL_MS) &&
	       SET(QUICK_EXIT, 1L) && SET(SSLCERT, settings->certificate_file) &&
	       SET(SSLKEY, settings->key_file) && SET(KEYPASSWD, "") &&
	       SET(ERRORBUFFER, client->curl_error) && SET(OPENSOCKETFUNCTION, open_socket) &&
	       SET(WRITEFUNCTION, on_data) && SET(WRITEDATA, client) &&
	       SET(DNS_CACHE_TIMEOUT, ADDRESS_KEPT_S);
}

void wh_etcd_http_close(struct wh_etcd_client *client)
{
	curl_easy_cleanup(client->curl);
	curl_multi_cleanup(client->multi);
	curl_slist_free_all(client->headers);
}

/* This uses libcurl's multi interface because wh_etcd_stop can interrupt that. */
static CURLcode transfer(struct wh_etcd_client *client, const char *method, const char *body)
{
	char url[WH_ETCD_URL_BYTES + 32];
	int running = 1, left;

	snprintf(url, sizeof(url), "%s/v3/%s", url_of(client), method);
	client->response_bytes = 0;
	client->curl_error[0] = '\0';
	if (!SET(URL, url) || !SET(POSTFIELDS, body) || !SET(HTTPHEADER, client->headers) ||
	    curl_multi_add_handle(client->multi, client->curl) != CURLM_OK)
		return CURLE_OUT_OF_MEMORY;
	while (!wh_etcd_is_stopping(client) &&
	       curl_multi_perform(client->multi, &running) == CURLM_OK && running > 0 &&
	       curl_multi_poll(client->multi, NULL, 0, CALL_MS, NULL) == CURLM_OK)
		;

	const CURLMsg *message = curl_multi_info_read(client->multi, &left);
	CURLcode result = message != NULL ? message->data.result : CURLE_ABORTED_BY_CALLBACK;

	curl_multi_remove_handle(client->multi, client->curl);
	client->response[client->response_bytes] = '\0';
	return result;
}

static enum outcome explain_transfer(struct wh_etcd_client *client, CURLcode result)
{
	const char *why = client->curl_error[0] ? client->curl_error : curl_easy_strerror(result);
	long os_error = 0;

	curl_easy_getinfo(client->curl, CURLINFO_OS_ERRNO, &os_error);
	if (result == CURLE_COULDNT_CONNECT)
		return fail(client, UNREACHABLE, os_error != 0 ? strerror((int)os_error) : why);
	if (result == CURLE_OPERATION_TIMEDOUT)
		return fail(client, UNREACHABLE,
			    "no answer within 1 s; etcd is out of reach, slow or without a quorum");
	if (result == CURLE_WRITE_ERROR)
		return fail(client, FAILED, "the answer is too long");
	/* In TLS 1.3 a client learns late that it is refused, and a reset can overtake the alert.
	 */
	if (result == CURLE_SEND_ERROR || result == CURLE_RECV_ERROR ||
	    result == CURLE_GOT_NOTHING) {
		bool is_https = strncasecmp(url_of(client), "https", strlen("https")) == 0;

		wh_etcd_fail(client, "%s: %s; if this lasts, check %s", url_of(client), why,
			     is_https ? "the client certificate" : "whether etcd expects https");
		return FAILED;
	}
	return fail(client, FAILED, why);
}

/* A streaming call, as the renewal of a lease is, wraps its error in an object. */
static const char *message_of(const json_t *answer)
{
	const json_t *wrapped = json_object_get(answer, "error");

	return json_string_value(
		json_object_get(json_is_object(wrapped) ? wrapped : answer, "message"));
}

/* The gateway's codes differ between versions and are shared by many errors, so texts decide. */
static enum outcome explain_answer(struct wh_etcd_client *client, const char *method, long status,
				   const char *message)
{
	const char *user = client->settings.user;
	const char *text = message != NULL ? message : client->response;

	if (strstr(text, "authentication is not enabled") != NULL)
		return fail(client, NEEDS_NO_LOGIN, "etcd has no users");
	if (strstr(text, "invalid auth token") != NULL ||
	    strstr(text, "user name is empty") != NULL ||
	    strstr(text, "revision of auth store is old") != NULL)
		return user != NULL
			       ? fail(client, NEEDS_LOGIN, "etcd does not accept its own token")
			       : fail(client, REFUSED, "etcd requires a user and a password");
	if (user != NULL && strstr(text, "authentication failed") != NULL) {
		wh_etcd_fail(client, "%s: etcd refuses the user '%s' or its password",
			     url_of(client), user);
		return REFUSED;
	}
	if (strstr(text, "permission denied") != NULL) {
		wh_etcd_fail(client,
			     "%s: permission denied; the etcd user must be able to read and "
			     "write the prefix wirehare/%s/",
			     url_of(client), client->settings.cluster_name);
		return REFUSED;
	}
	if (strstr(text, "CommonName") != NULL)
		return fail(client, FAILED,
			    "with users enabled, etcd refuses a client certificate "
			    "that has a common name (CN); issue one without");
	/* What answers a login may repeat the request, and so the password. */
	if (strcmp(method, LOGIN) == 0 &&
	    (message == NULL || strncmp(text, "etcdserver: ", strlen("etcdserver: ")) != 0 ||
	     strstr(text, client->password) != NULL))
		text = "the login failed";
	wh_etcd_fail(client, "%s: %sHTTP status %ld: %s", url_of(client),
		     message == NULL ? "this is not an answer of etcd 3.4 or later: " : "", status,
		     text);
	return FAILED;
}

/* Sets `answer` only if the outcome is ANSWERED. */
static enum outcome post(struct wh_etcd_client *client, const char *method, const json_t *body,
			 json_t **answer)
{
	char *text = body != NULL ? json_dumps(body, JSON_COMPACT) : NULL;
	CURLcode result = text != NULL ? transfer(client, method, text) : CURLE_OUT_OF_MEMORY;
	long status = 0;

	free(text);
	if (result != CURLE_OK)
		return explain_transfer(client, result);
	curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);

	json_t *whole =
		json_loadb(client->response, client->response_bytes, JSON_DISABLE_EOF_CHECK, NULL);
	json_t *streamed = json_object_get(whole, "result");
	json_t *content = streamed != NULL ? streamed : whole;
	enum outcome outcome = ANSWERED;

	if (status == 200 && json_is_object(json_object_get(content, "header")))
		*answer = json_incref(content);
	else
		outcome = explain_answer(client, method, status, message_of(whole));
	json_decref(whole);
	return outcome;
}

static bool fits_in_header(const char *token)
{
	size_t size = 0;

	while (token[size] > ' ' && token[size] <= '~')
		size++;
	return size > 0 && size <= TOKEN_BYTES_MAX && token[size] == '\0';
}

/* An etcd without users needs no token, and asks for one if it gets users later. */
static enum outcome log_in(struct wh_etcd_client *client)
{
	json_t *body =
		json_pack("{ss ss}", "name", client->settings.user, "password", client->password);
	json_t *answer = NULL;
	enum outcome outcome =
		post(client, LOGIN, set_headers(client, NULL) ? body : NULL, &answer);
	const char *token = json_string_value(json_object_get(answer, "token"));

	if (outcome == NEEDS_NO_LOGIN)
		outcome = ANSWERED;
	else if (outcome == ANSWERED &&
		 (token == NULL || !fits_in_header(token) || !set_headers(client, token)))
		outcome = fail(client, FAILED, "the login gave no usable token");
	client->is_logged_in = outcome == ANSWERED;
	json_decref(answer);
	json_decref(body);
	return outcome;
}

static enum outcome post_as_user(struct wh_etcd_client *client, const char *method,
				 const json_t *body, json_t **answer)
{
	enum outcome outcome = NEEDS_LOGIN;

	if (client->settings.user == NULL || client->is_logged_in)
		outcome = post(client, method, body, answer);
	if (outcome != NEEDS_LOGIN)
		return outcome;
	outcome = log_in(client);
	return outcome == ANSWERED ? post(client, method, body, answer) : outcome;
}

json_t *wh_etcd_call(struct wh_etcd_client *client, const char *method, json_t *body)
{
	char best_error[WH_ETCD_ERROR_BYTES] = "etcd answers too slowly";
	enum outcome best = UNREACHABLE;
	json_t *answer = NULL;

	for (unsigned tried = 0; tried < client->endpoint_count && !wh_etcd_is_stopping(client) &&
				 wh_host_now_us() < client->deadline_us;
	     tried++) {
		enum outcome outcome = post_as_user(client, method, body, &answer);

		if (tried == 0 || outcome > best) {
			best = outcome;
			memcpy(best_error, client->error, sizeof(best_error));
		}
		if (outcome == ANSWERED || outcome == REFUSED)
			break;
		client->endpoint = (client->endpoint + 1) % client->endpoint_count;
	}
	/* A token names a position in etcd's log. An etcd that was wiped does not refuse an older
	 * token, but waits for that position. */
	if (best < REFUSED)
		client->is_logged_in = false;
	memcpy(client->error, best_error, sizeof(best_error));
	json_decref(body);
	return answer;
}
