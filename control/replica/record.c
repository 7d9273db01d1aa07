#include "control/replica/record.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control/store/mirror.h"
#include "dataplane/lib/assert.h"

#define VERSION 1
#define ID_DIGITS 16

static bool consists_of(const char *text, size_t bytes, const char *punctuation)
{
	for (size_t at = 0; at < bytes; at++) {
		if (text[at] == '\0')
			return true;
		if (!isascii(text[at]) ||
		    (!isalnum(text[at]) && strchr(punctuation, text[at]) == NULL))
			return false;
	}
	return false;
}

bool wh_is_node_name(const char *text)
{
	return text[0] != '\0' && consists_of(text, WH_NODE_NAME_BYTES, ".-_@");
}

bool wh_node_identity_is_valid(const struct wh_node_identity *identity)
{
	return identity->id != 0 && wh_is_node_name(identity->name) &&
	       identity->address[0] != '\0' &&
	       consists_of(identity->address, sizeof(identity->address), ".-_:[]%") &&
	       consists_of(identity->client_address, sizeof(identity->client_address), ".:");
}

/* Ids are strings, since many readers of JSON round large numbers. */
static json_t *encode_id(uint64_t id)
{
	return json_sprintf("%016" PRIx64, id);
}

static bool decode_id(const char *text, uint64_t *id)
{
	*id = strtoull(text, NULL, 16);
	return strspn(text, "0123456789abcdef") == ID_DIGITS && text[ID_DIGITS] == '\0';
}

#define NODE_FORMAT(id) "{ss s" id " ss ss sb}"
#define RECORD_FORMAT(id) "{sI s" id " s" id " s" id " sI sI ss ss s" id " sI so}"

void wh_record_encode(const struct wh_cluster_record *record, char text[WH_ETCD_TEXT_BYTES])
{
	json_t *nodes = json_array();

	for (unsigned at = 0; at < record->node_count; at++) {
		const struct wh_node_identity *node = &record->nodes[at].identity;

		json_array_append_new(nodes,
				      json_pack(NODE_FORMAT("o"), "name", node->name, "id",
						encode_id(node->id), "address", node->address,
						"client_address", node->client_address, "in_sync",
						record->nodes[at].is_in_sync));
	}

	bool is_whole = json_array_size(nodes) == record->node_count;
	json_t *json = json_pack(
		RECORD_FORMAT("o"), "version", (json_int_t)VERSION, "cluster",
		encode_id(record->cluster), "store", encode_id(record->store), "change",
		encode_id(record->change), "epoch", (json_int_t)record->epoch, "min_copies",
		(json_int_t)record->min_copies, "primary", record->primary, "successor",
		record->successor, "predecessor", encode_id(record->predecessor), "witnesses",
		(json_int_t)record->witnesses, "nodes", nodes);
	size_t bytes = json_dumpb(json, text, WH_ETCD_TEXT_BYTES, JSON_COMPACT);

	if (!is_whole || bytes == 0)
		WH_PANIC("no memory for the cluster's record");
	WH_ASSERT(bytes < WH_ETCD_TEXT_BYTES);
	text[bytes] = '\0';
	json_decref(json);
}

static bool copy_text(char *to, size_t bytes, const char *text)
{
	return (size_t)snprintf(to, bytes, "%s", text) < bytes;
}

static bool decode_node(json_t *json, struct wh_cluster_record *record)
{
	struct wh_node_identity node = { 0 };
	const char *name, *id, *address, *client_address;
	int is_in_sync;

	if (json_unpack(json, NODE_FORMAT("s"), "name", &name, "id", &id, "address", &address,
			"client_address", &client_address, "in_sync", &is_in_sync) != 0 ||
	    !decode_id(id, &node.id) || !copy_text(node.name, sizeof(node.name), name) ||
	    !copy_text(node.address, sizeof(node.address), address) ||
	    !copy_text(node.client_address, sizeof(node.client_address), client_address) ||
	    !wh_node_identity_is_valid(&node) || wh_record_node(record, name) != NULL ||
	    wh_record_is_in_sync(record, node.id) || record->node_count == WH_NODES_MAX)
		return false;
	record->nodes[record->node_count++] = (struct wh_cluster_node){ node, is_in_sync != 0 };
	return true;
}

static bool decode(json_t *json, struct wh_cluster_record *record)
{
	const char *cluster, *store, *change, *primary, *successor, *predecessor;
	json_int_t version, epoch, min_copies, witnesses;
	json_t *nodes;

	if (json_unpack(json, RECORD_FORMAT("s"), "version", &version, "cluster", &cluster, "store",
			&store, "change", &change, "epoch", &epoch, "min_copies", &min_copies,
			"primary", &primary, "successor", &successor, "predecessor", &predecessor,
			"witnesses", &witnesses, "nodes", &nodes) != 0 ||
	    version != VERSION || epoch < 0 || epoch > WH_EPOCH_MAX || min_copies < 1 ||
	    min_copies > WH_NODES_MAX || witnesses < 0 || witnesses > WH_NODES_MAX)
		return false;
	record->epoch = (uint64_t)epoch;
	record->min_copies = (unsigned)min_copies;
	record->witnesses = (unsigned)witnesses;
	for (size_t at = 0; at < json_array_size(nodes); at++) {
		if (!decode_node(json_array_get(nodes, at), record))
			return false;
	}
	return decode_id(cluster, &record->cluster) && record->cluster != 0 &&
	       decode_id(store, &record->store) && decode_id(change, &record->change) &&
	       decode_id(predecessor, &record->predecessor) &&
	       (primary[0] == '\0') != (successor[0] == '\0') &&
	       wh_record_node(record, primary[0] != '\0' ? primary : successor) != NULL &&
	       copy_text(record->primary, sizeof(record->primary), primary) &&
	       copy_text(record->successor, sizeof(record->successor), successor);
}

bool wh_record_decode(const char *text, struct wh_cluster_record *record)
{
	json_t *json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
	struct wh_cluster_record decoded = { 0 };
	bool is_valid = json != NULL && decode(json, &decoded);

	json_decref(json);
	if (is_valid)
		*record = decoded;
	return is_valid;
}

struct wh_cluster_node *wh_record_node(const struct wh_cluster_record *record, const char *name)
{
	for (unsigned at = 0; at < record->node_count; at++) {
		if (strcmp(record->nodes[at].identity.name, name) == 0)
			return (struct wh_cluster_node *)&record->nodes[at];
	}
	return NULL;
}

bool wh_record_enlist(struct wh_cluster_record *record, const struct wh_node_identity *identity)
{
	struct wh_cluster_node *node = wh_record_node(record, identity->name);

	if (node == NULL && record->node_count == WH_NODES_MAX)
		return false;
	if (node == NULL)
		node = &record->nodes[record->node_count++];
	*node = (struct wh_cluster_node){ *identity, true };
	return true;
}

bool wh_record_is_in_sync(const struct wh_cluster_record *record, uint64_t id)
{
	for (unsigned at = 0; at < record->node_count; at++) {
		if (record->nodes[at].is_in_sync && record->nodes[at].identity.id == id)
			return true;
	}
	return false;
}

unsigned wh_record_set_size(const struct wh_cluster_record *record)
{
	unsigned size = 0;

	for (unsigned at = 0; at < record->node_count; at++)
		size += record->nodes[at].is_in_sync;
	return size;
}

bool wh_record_drop(struct wh_cluster_record *record, const char *name)
{
	struct wh_cluster_node *node = wh_record_node(record, name);

	if (node == NULL || !node->is_in_sync || wh_record_set_size(record) <= record->min_copies)
		return false;
	node->is_in_sync = false;
	return true;
}

void wh_record_appoint(struct wh_cluster_record *record, const char *successor)
{
	record->primary[0] = '\0';
	copy_text(record->successor, sizeof(record->successor), successor);
}
