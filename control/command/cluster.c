/* The commands that change a cluster, and the cluster's part of the status. */
#include <stdio.h>

#include "control/command/job.h"
#include "dataplane/lib/assert.h"

static const char *const role_names[] = {
	[WH_NODE_UNJOINED] = "unjoined", [WH_NODE_JOINING] = "joining",
	[WH_NODE_STANDBY] = "standby",   [WH_NODE_CANDIDATE] = "candidate",
	[WH_NODE_PRIMARY] = "primary",
};

static const char *const etcd_names[] = {
	[WH_ETCD_UNREACHABLE] = "unreachable",
	[WH_ETCD_NO_RECORD] = "no_record",
	[WH_ETCD_BAD_RECORD] = "bad_record",
	[WH_ETCD_OK] = "ok",
};

static const char *const state_names[] = {
	[WH_COPY_ABSENT] = "absent",
	[WH_COPY_JOINING] = "joining",
	[WH_COPY_CURRENT] = "current",
};

bool wh_job_is_on_standby(const struct wh_job *job)
{
	return job->replica != NULL && (job->store == NULL || job->meta->is_restoring);
}

/* A script that waits for a primary goes on to use it, so that must have its metadata by then. */
static void read_status(const struct wh_job *job, struct wh_cluster_status *status)
{
	wh_replica_status(job->replica, status);
	if (status->role == WH_NODE_PRIMARY && wh_job_is_on_standby(job)) {
		status->role = WH_NODE_CANDIDATE;
		status->primary = NULL;
	}
}

/* Health checks show this text without a password, so it names nothing but the primary. */
static void describe_role(const struct wh_cluster_status *status, char text[WH_REPLICA_TEXT_BYTES])
{
	static const char *const phrases[] = {
		[WH_NODE_UNJOINED] = "has not joined a cluster yet",
		[WH_NODE_JOINING] = "is joining the cluster",
		[WH_NODE_STANDBY] = "is a standby",
		[WH_NODE_CANDIDATE] = "does not serve clients yet",
		[WH_NODE_PRIMARY] = "does not serve clients now",
	};

	if (status->role == WH_NODE_PRIMARY)
		snprintf(text, WH_REPLICA_TEXT_BYTES, "this node %s", phrases[status->role]);
	else if (status->primary != NULL)
		snprintf(text, WH_REPLICA_TEXT_BYTES, "this node %s; the primary is '%s'",
			 phrases[status->role], status->primary);
	else
		snprintf(text, WH_REPLICA_TEXT_BYTES, "this node %s; there is no primary",
			 phrases[status->role]);
}

const struct wh_stage *wh_job_fail_on_standby(struct wh_job *job)
{
	struct wh_cluster_status status;
	char text[WH_REPLICA_TEXT_BYTES];

	read_status(job, &status);
	describe_role(&status, text);
	return wh_job_fail(job, WH_UNAVAILABLE, "%s%s", text,
			   job->command.command == WH_COMMAND_BACKUP
				   ? ". Take the backup on the primary"
				   : "");
}

static void write_text(struct wh_writer *writer, const char *name, const char *text)
{
	if (text != NULL)
		wh_write_string(wh_entry(writer, name), wh_text(text));
	else
		wh_write_void(wh_entry(writer, name));
}

/* A node that is joining for the first time is not in the record, which has the addresses. */
static void write_node(struct wh_writer *writer, const struct wh_cluster_record *record,
		       const struct wh_copy_status *copy)
{
	const struct wh_cluster_node *node = wh_record_node(record, copy->name);
	uint8_t *table = wh_write_table_begin(writer);

	write_text(writer, "name", copy->name);
	write_text(writer, "address", node != NULL ? node->identity.address : "");
	write_text(writer, "client_address", node != NULL ? node->identity.client_address : "");
	write_text(writer, "state", state_names[copy->state]);
	wh_write_boolean(wh_entry(writer, "in_sync"), copy->is_in_sync);
	wh_write_integer(wh_entry(writer, "lag_bytes"), (int64_t)copy->lag_bytes);
	wh_write_sized_end(writer, table);
}

static void write_problems(struct wh_writer *writer, const struct wh_cluster_status *status)
{
	uint8_t *array = wh_write_array_begin(writer);
	char text[WH_REPLICA_TEXT_BYTES];

	if (status->problem[0] != '\0')
		wh_write_string(writer, wh_text(status->problem));
	if (status->etcd_problem[0] != '\0')
		wh_write_string(writer, wh_text(status->etcd_problem));
	/* Without a copy, this node does not hear a primary, and knows nothing about the others. */
	for (unsigned at = 0; at < status->node_count && status->copies > 0; at++) {
		const struct wh_copy_status *copy = &status->nodes[at];

		if (copy->state == WH_COPY_CURRENT && copy->is_in_sync)
			continue;
		snprintf(text, sizeof(text), "node '%s' is %s", copy->name,
			 copy->state == WH_COPY_ABSENT ? "absent" : "not in sync yet");
		wh_write_string(writer, wh_text(text));
	}
	wh_write_sized_end(writer, array);
}

static void write_cluster(struct wh_writer *writer, const struct wh_cluster_status *status)
{
	uint8_t *table = wh_write_table_begin(writer), *array;

	write_text(writer, "node", status->name);
	write_text(writer, "role", role_names[status->role]);
	write_text(writer, "primary", status->primary);
	array = wh_write_array_begin(wh_entry(writer, "in_sync"));
	for (unsigned at = 0; at < status->node_count; at++) {
		if (status->nodes[at].is_in_sync)
			wh_write_string(writer, wh_text(status->nodes[at].name));
	}
	wh_write_sized_end(writer, array);
	wh_write_integer(wh_entry(writer, "epoch"), (int64_t)status->record->epoch);
	wh_write_integer(wh_entry(writer, "min_copies"), status->record->min_copies);
	wh_write_integer(wh_entry(writer, "copies"), status->copies);
	write_text(writer, "etcd", etcd_names[status->etcd]);
	wh_write_boolean(wh_entry(writer, "too_few_copies"), status->lacks_copies);
	write_problems(wh_entry(writer, "problems"), status);
	array = wh_write_array_begin(wh_entry(writer, "nodes"));
	for (unsigned at = 0; at < status->node_count; at++)
		write_node(writer, status->record, &status->nodes[at]);
	wh_write_sized_end(writer, array);
	wh_write_sized_end(writer, table);
}

static bool serves_clients(const struct wh_job *job)
{
	return !wh_job_is_on_standby(job) && !job->conns->holds_clients &&
	       !job->base->is_stopping &&
	       job->base->now_us < wh_replica_orders(job->replica).serves_until_us;
}

void wh_write_cluster_status(struct wh_writer *writer, const struct wh_job *job)
{
	struct wh_cluster_status status;
	char text[WH_REPLICA_TEXT_BYTES];

	read_status(job, &status);
	write_cluster(wh_entry(writer, "cluster"), &status);
	wh_write_boolean(wh_entry(writer, "store_open"), !wh_job_is_on_standby(job));
	if (serves_clients(job))
		return;
	describe_role(&status, text);
	write_text(writer, "not_serving", text);
}

static enum wh_replica_reply begin_change(struct wh_job *job, unsigned min_copies, const char *node,
					  char why[WH_REPLICA_TEXT_BYTES])
{
	switch (job->command.command) {
	case WH_COMMAND_CLUSTER_INIT:
		return wh_replica_found(job->replica, min_copies, why);
	case WH_COMMAND_CLUSTER_RESTORE:
		return wh_replica_restore(job->replica, min_copies,
					  wh_flag(job->parameters, "accept_loss"), why);
	case WH_COMMAND_SWITCHOVER:
		return wh_replica_switch_over(job->replica, node, why);
	case WH_COMMAND_SET_MIN_COPIES:
		return wh_replica_set_min_copies(job->replica, min_copies, why);
	case WH_COMMAND_FORGET_CLUSTER_NODE:
		return wh_replica_forget(job->replica, node, why);
	default:
		WH_PANIC("a command that is not for the cluster");
	}
}

const struct wh_stage *wh_cluster_begin(struct wh_job *job)
{
	struct wh_value given = wh_table_find(job->parameters, "min_copies");
	int64_t min_copies = wh_integer_field(job->parameters, "min_copies");
	char node[WH_NODE_NAME_BYTES], why[WH_REPLICA_TEXT_BYTES];

	if (wh_value_is_integer(given) && (min_copies < 1 || min_copies > WH_NODES_MAX))
		return wh_job_fail(job, WH_INVALID, "min_copies must be from 1 to %d",
				   WH_NODES_MAX);
	if (job->replica == NULL)
		return wh_job_fail(job, WH_REFUSED,
				   "this broker is not in a cluster. To make it a node of one, "
				   "start it with --etcd");
	snprintf(node, sizeof(node), "%.*s", WH_BYTES_ARGS(job->name));
	if (strlen(node) != job->name.size)
		return wh_job_fail(job, WH_REFUSED, "the cluster has no node '%.*s'",
				   WH_BYTES_ARGS(job->name));

	enum wh_replica_reply reply = begin_change(job, (unsigned)min_copies, node, why);

	if (reply == WH_REPLICA_BEGUN)
		return NULL;
	return wh_job_fail(job, reply == WH_REPLICA_BUSY ? WH_UNAVAILABLE : WH_REFUSED, "%s", why);
}
