/* The interface to a cluster's two keys in etcd, which drivers/etcd and the simulator implement.
 * `record` holds a text. `alive` exists while the primary renews its lease. Every read is
 * linearizable. No call blocks. Only the control core makes these calls. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_ETCD_TEXT_BYTES 3584 /* including the terminating zero */
#define WH_ETCD_ERROR_BYTES 256
#define WH_ETCD_LEASE_S 2

/* Each of these ends by reading both keys. */
enum wh_etcd_op {
	WH_ETCD_READ,
	WH_ETCD_SWAP, /* if the record is `expected`, replaces it with `desired`, atomically */
	WH_ETCD_HOLD, /* if it is `expected`, keeps `alive` for WH_ETCD_LEASE_S more seconds */
};

/* An empty text stands for a record that does not exist. Owner: the driver, from `submit` until
 * `poll` returns true. */
struct wh_etcd_request {
	enum wh_etcd_op op;
	char expected[WH_ETCD_TEXT_BYTES], desired[WH_ETCD_TEXT_BYTES];

	/* A request that is not answered may have taken effect, or may still do so at any time. */
	bool is_answered;
	char error[WH_ETCD_ERROR_BYTES]; /* why it is not answered */
	char record[WH_ETCD_TEXT_BYTES];
	bool is_alive;
};

struct wh_etcd;

struct wh_etcd_ops {
	/* There is one request at a time. Each ends within a few seconds. */
	void (*submit)(struct wh_etcd *etcd, struct wh_etcd_request *request);

	/* Returns true, once, when the request has ended. It makes no system call, and is cheap. */
	bool (*poll)(struct wh_etcd *etcd);
};

/* The first member of each driver's own struct. Owner: the control core. */
struct wh_etcd {
	const struct wh_etcd_ops *ops;
	const char *record_key; /* for log and error texts */
};
