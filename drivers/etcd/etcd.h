/* The etcd client, which speaks to etcd's JSON gateway with libcurl from the thread wh-etcd. */
#pragma once

#include <sched.h>

#include "dataplane/io/etcd.h"

struct wh_doorbell;

/* The strings must outlive the client. Owner: the caller of wh_etcd_start. */
struct wh_etcd_settings {
	const char *endpoints; /* URL[,URL...] */
	const char *cluster_name, *node_name;
	const char *ca_file, *certificate_file, *key_file; /* each may be NULL */
	const char *user, *password_file;                  /* both may be NULL */
	const cpu_set_t *cpus;
	struct wh_doorbell *doorbell; /* the control core's; it must outlive the client */
};

/* Starts the thread, without waiting for etcd. On failure it returns NULL, and `error` says why. */
struct wh_etcd *wh_etcd_start(const struct wh_etcd_settings *settings, char *error,
			      size_t error_bytes);

/* Abandons any request at once. The control core must have stopped. */
void wh_etcd_stop(struct wh_etcd *etcd);

/* Whether `poll` would return true. Call it after arming the doorbell. */
bool wh_etcd_needs_poll(const struct wh_etcd *etcd);
