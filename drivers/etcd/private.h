/* What the files of drivers/etcd share. */
#pragma once

#include <curl/curl.h>
#include <jansson.h>
#include <pthread.h>

#include "dataplane/lib/bytes.h"
#include "drivers/etcd/etcd.h"
#include "drivers/host/host.h"

#define WH_ETCD_ENDPOINTS_MAX 16
#define WH_ETCD_URL_BYTES 288
#define WH_ETCD_NAME_BYTES 256
#define WH_ETCD_KEY_BYTES (WH_ETCD_NAME_BYTES + 32)
#define WH_ETCD_PASSWORD_BYTES 1024
#define WH_ETCD_RESPONSE_BYTES (64 * WH_KIB)

/* Owner: wh-etcd, except as marked. */
struct wh_etcd_client {
	/* Constant. */
	struct wh_etcd etcd;
	struct wh_etcd_settings settings;
	char endpoints[WH_ETCD_ENDPOINTS_MAX][WH_ETCD_URL_BYTES];
	unsigned endpoint_count;
	char record_key[WH_ETCD_KEY_BYTES], alive_key[WH_ETCD_KEY_BYTES];
	char password[WH_ETCD_PASSWORD_BYTES];
	pthread_t thread;

	/* Both threads. */
	struct wh_doorbell doorbell;
	_Atomic(struct wh_etcd_request *) submitted;
	_Atomic bool has_ended, is_stopping;

	CURLM *multi; /* it keeps the connections */
	CURL *curl;
	unsigned endpoint;          /* the one to try first */
	struct curl_slist *headers; /* with the token, once there is one */
	bool is_logged_in;
	char lease[24]; /* in decimal, or empty */

	/* The request under way. */
	uint64_t deadline_us;
	char error[WH_ETCD_ERROR_BYTES];
	char curl_error[CURL_ERROR_SIZE];
	size_t response_bytes;
	char response[WH_ETCD_RESPONSE_BYTES + 1];
};

/* Relaxed: the doorbell's fences, or libcurl's wake-up, order this after wh_etcd_stop's store. */
static inline bool wh_etcd_is_stopping(const struct wh_etcd_client *client)
{
	return atomic_load_explicit(&client->is_stopping, memory_order_relaxed);
}

/* settings.c: checks the settings, and fills in the constant part of the client. */
bool wh_etcd_configure(struct wh_etcd_client *client, char *error, size_t error_bytes);

/* http.c */
bool wh_etcd_http_open(struct wh_etcd_client *client);
void wh_etcd_http_close(struct wh_etcd_client *client);

/* Posts `body`, which it takes, to /v3/`method`. Returns the answer, or NULL after setting `error`.
 * A NULL body counts as a lack of memory. */
json_t *wh_etcd_call(struct wh_etcd_client *client, const char *method, json_t *body);

/* Sets `error`, with all but printable ASCII replaced, and returns false. */
bool wh_etcd_fail(struct wh_etcd_client *client, const char *format, ...) WH_PRINTF(2, 3);

/* keys.c: carries a request out, and fills in its answer. */
void wh_etcd_perform(struct wh_etcd_client *client, struct wh_etcd_request *request);
