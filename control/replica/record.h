/* The cluster's record, which etcd holds as JSON. It names the primary and the in-sync set. */
#pragma once

#include "dataplane/io/etcd.h"

#define WH_NODES_MAX 7
#define WH_NODE_NAME_BYTES 64
#define WH_NODE_ADDRESS_BYTES 128
#define WH_CLIENT_ADDRESS_BYTES 48

/* Links carry this struct as it is. Owner: whatever holds it. */
struct wh_node_identity {
	uint64_t id; /* of the node's copy; a copy that is wiped or falls behind gets a new one */
	char name[WH_NODE_NAME_BYTES];
	char address[WH_NODE_ADDRESS_BYTES];          /* HOST:PORT, for the other nodes */
	char client_address[WH_CLIENT_ADDRESS_BYTES]; /* the IP address on its NIC, or empty */
};

struct wh_cluster_node {
	struct wh_node_identity identity;
	bool is_in_sync;
};

/* Owner: the control core. */
struct wh_cluster_record {
	uint64_t cluster; /* a random id; 0 stands for no record */
	uint64_t store;   /* the id in the store's blocks */
	uint64_t change;  /* random, so that no two records have the same text */
	uint64_t epoch;
	unsigned min_copies;
	char primary[WH_NODE_NAME_BYTES];   /* empty once it has resigned, */
	char successor[WH_NODE_NAME_BYTES]; /* and then this node takes over */

	/* A cluster that is restored from the nodes of another has that one's id. Until so many
	 * nodes have shown their copies that one must be the latest, `witnesses` is that number. */
	uint64_t predecessor;
	unsigned witnesses;

	unsigned node_count;
	struct wh_cluster_node nodes[WH_NODES_MAX];
};

/* Whether a text fits, and has only letters, digits and ".-_@". */
bool wh_is_node_name(const char *text);

/* Whether every text is terminated, and is safe to show. */
bool wh_node_identity_is_valid(const struct wh_node_identity *identity);

void wh_record_encode(const struct wh_cluster_record *record, char text[WH_ETCD_TEXT_BYTES]);

/* Returns false, and changes nothing, unless the text is a valid record. */
bool wh_record_decode(const char *text, struct wh_cluster_record *record);

/* Returns NULL if no node has that name. */
struct wh_cluster_node *wh_record_node(const struct wh_cluster_record *record, const char *name);

/* Puts a node in the set, in place of any with its name. Returns false if there is no room. */
bool wh_record_enlist(struct wh_cluster_record *record, const struct wh_node_identity *identity);

bool wh_record_is_in_sync(const struct wh_cluster_record *record, uint64_t id);
unsigned wh_record_set_size(const struct wh_cluster_record *record);

/* Takes a node out of the set, unless that would leave fewer than min_copies. Returns whether it
 * did. */
bool wh_record_drop(struct wh_cluster_record *record, const char *name);

/* Makes the record name a successor in place of a primary. */
void wh_record_appoint(struct wh_cluster_record *record, const char *successor);
