/* A worker is a thread that runs handlers, one at a time and in order of arrival. The HTTP thread
 * meanwhile goes on with all I/O, and with the handlers that are always quick. Only the HTTP thread
 * calls these functions, except the first two while it does not run. */
#pragma once

#include <pthread.h>

#include "dataplane/lib/list.h"

struct wh_http;
struct wh_http_conn;

/* What a thread is charged with (control/mgmt/memory.h). Owner: whoever holds it. */
struct wh_http_account {
	size_t held_bytes, reserved_bytes;
};

/* Owner: the HTTP thread. While `state` is WH_WORKER_RUNS, the worker's thread owns `account` and
 * the request of `current`. */
struct wh_http_worker {
	struct wh_http *http; /* NULL unless the thread runs */
	const char *name;
	pthread_t thread;
	struct wh_list waiting; /* suspended connections */
	struct wh_http_conn *current;
	struct wh_http_account account;

	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t changed;
	enum {
		WH_WORKER_IDLE,
		WH_WORKER_RUNS,
		WH_WORKER_DONE
	} state;
	bool stops;
};

/* Returns 0, or the error from pthread_create. */
int wh_http_worker_start(struct wh_http_worker *worker, struct wh_http *http, const char *name);

/* Waits for the current handler, refuses the waiting requests, and resumes every connection. */
void wh_http_worker_stop(struct wh_http_worker *worker);

static inline bool wh_http_worker_is_free(const struct wh_http_worker *worker)
{
	return worker->current == NULL && wh_list_empty(&worker->waiting);
}

/* Suspends the connection until its request has run or is refused. Call it from libmicrohttpd's
 * handler, which is then called again. */
void wh_http_worker_submit(struct wh_http_worker *worker, struct wh_http_conn *conn);

/* Resumes the connection whose handler has ended, if any, and hands over the next. */
void wh_http_worker_poll(struct wh_http_worker *worker);
