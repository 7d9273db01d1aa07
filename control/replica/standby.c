/* A standby's link to the primary: finding it, accepting its epoch, and reporting to it. */
#include <inttypes.h>
#include <stdio.h>

#include "control/replica/private.h"

#define CONNECT_US WH_SECOND_US
#define RECONNECT_US (250 * WH_MILLISECOND_US)
#define HURRIED_RECONNECT_US (10 * WH_MILLISECOND_US)
#define BUSY_US_MAX (120 * WH_SECOND_US)
#define ENDS_PER_FRAME 256

void wh_standby_init(struct wh_replica *replica)
{
	for (unsigned lane = 0; lane < WH_LANES; lane++) {
		replica->standby.lanes[lane].replica = replica;
		wh_list_init(&replica->standby.lanes[lane].waiting);
		wh_list_init(&replica->standby.lanes[lane].gathered);
	}
}

void wh_standby_disconnect(struct wh_replica *replica)
{
	struct wh_standby *self = &replica->standby;

	/* A primary that ends each link at once would otherwise be called without a pause. */
	if (self->state == WH_STANDBY_FOLLOWING && self->heartbeat.time_us != 0)
		wh_replica_hurry(replica);
	wh_repl_close(&self->conn);
	wh_copy_abandon(replica);
	self->state = WH_STANDBY_IDLE;
	self->heartbeat = (struct wh_repl_heartbeat){ 0 };
	self->link_us = replica->now_us +
			(wh_replica_is_hurrying(replica) ? HURRIED_RECONNECT_US : RECONNECT_US);
}

void wh_standby_on_new_primary(struct wh_replica *replica)
{
	const struct wh_cluster_record *record = &replica->election.record;
	struct wh_standby *self = &replica->standby;

	/* The link may have been quicker than etcd. */
	if (self->state >= WH_STANDBY_GREETED && self->greeting.cluster == record->cluster &&
	    (self->greeting.epoch > record->epoch ||
	     (self->greeting.epoch == record->epoch && record->primary[0] != '\0')))
		return;
	wh_replica_hurry(replica);
	wh_standby_disconnect(replica);
	self->link_us = self->heard_us = replica->now_us;
	self->is_primary_gone = false;
	self->attempts = 0;
}

/* The same trouble recurs with every attempt, and is logged once for each node. */
static void fail(struct wh_replica *replica, const char *why)
{
	struct wh_standby *self = &replica->standby;
	bool has_fault = self->conn.fault != NULL;
	bool has_lost_link = self->state == WH_STANDBY_FOLLOWING && !has_fault;
	char *logged = self->logged_errors[self->target_index];

	snprintf(self->link_error, sizeof(self->link_error), "no link to node '%s' at %s: %.280s",
		 self->target.name, self->target.address, why);
	if (strcmp(self->link_error, logged) != 0)
		wh_control_log_at(replica->base, WH_LOG_WARNING, "%s", self->link_error);
	memcpy(logged, self->link_error, sizeof(self->link_error));
	wh_standby_disconnect(replica);
	/* The quickest sign that the primary has died is that its port refuses a new link. */
	if (has_lost_link)
		self->link_us = replica->now_us;
	else if (has_fault)
		self->link_us = replica->now_us + RECONNECT_US;
}

static const struct wh_cluster_node *named_node(const struct wh_cluster_record *record)
{
	return wh_record_node(record,
			      record->primary[0] != '\0' ? record->primary : record->successor);
}

static bool targets_named_node(const struct wh_replica *replica)
{
	return replica->standby.target.id == named_node(&replica->election.record)->identity.id;
}

/* Without etcd, the record may be out of date, so every node is tried in turn. */
static void connect_if_due(struct wh_replica *replica)
{
	const struct wh_cluster_record *record = &replica->election.record;
	struct wh_standby *self = &replica->standby;

	if (record->cluster == 0 || replica->now_us < self->link_us ||
	    replica->election.proposes != WH_NO_PROPOSAL)
		return;

	const struct wh_cluster_node *node = named_node(record);

	if (replica->election.health != WH_ETCD_OK)
		node = &record->nodes[(node - record->nodes + self->attempts++) %
				      record->node_count];
	/* Another node that has this one's name is called, so that it can say so. */
	if (wh_replica_is_named(replica, node->identity.name) &&
	    strcmp(node->identity.address, replica->settings.identity.address) == 0)
		return;
	self->target = node->identity;
	self->target_index = (unsigned)(node - record->nodes);
	self->conn = (struct wh_repl_conn){
		replica->links, replica->links->ops->connect(replica->links, self->target.address),
		replica->heap
	};
	self->link_us = replica->now_us;
	if (self->conn.link != NULL)
		self->state = WH_STANDBY_CONNECTING;
}

static void on_greeting(struct wh_replica *replica, const struct wh_repl_greeting *greeting)
{
	struct wh_standby *self = &replica->standby;

	self->is_primary_gone = targets_named_node(replica) && !greeting->is_primary &&
				greeting->id != self->target.id;
	if (!greeting->is_primary) {
		wh_standby_disconnect(replica);
	} else if (greeting->cluster != replica->election.record.cluster) {
		fail(replica, "it is the primary of another cluster");
	} else {
		self->greeting = *greeting;
		self->state = WH_STANDBY_GREETED;
		self->heard_us = replica->now_us;
	}
}

/* Returns false if this node has accepted a later epoch, or the same one from another node. */
static bool accept_epoch(struct wh_replica *replica)
{
	const struct wh_repl_greeting *greeting = &replica->standby.greeting;
	struct wh_member *member = &replica->member;
	bool is_same_cluster = member->cluster == greeting->cluster;

	if (is_same_cluster && member->epoch == greeting->epoch &&
	    member->epoch_owner == greeting->id)
		return true;
	/* A restored cluster that has opened without this node may have used its epochs again. */
	if (!is_same_cluster && (member->cluster != replica->election.record.predecessor ||
				 !greeting->is_restoring || member->epoch == 0)) {
		member->id = wh_replica_new_id(replica);
		member->is_joining = true;
		wh_survey_invalidate(replica);
		wh_survey_distrust(replica);
	} else if (member->epoch >= greeting->epoch && wh_rule_holds(WH_RULE_OLD_EPOCH)) {
		return false;
	}
	member->cluster = greeting->cluster;
	member->epoch = greeting->epoch;
	member->epoch_owner = greeting->id;
	wh_replica_save(replica);
	return true;
}

static void send_hello(struct wh_replica *replica)
{
	const struct wh_survey *survey = &replica->survey;
	struct wh_standby *self = &replica->standby;
	struct wh_repl_hello hello = {
		.version = WH_MIN(self->greeting.version, WH_REPL_VERSION),
		.is_whole = wh_survey_is_whole(replica),
		.segment_count = survey->ends.map.count,
		.identity = wh_replica_identity(replica),
	};

	if (hello.is_whole) {
		hello.checkpoint = survey->recovery.checkpoint;
		hello.committed = survey->recovery.committed;
		hello.end = survey->index.end;
	}
	wh_repl_send(&self->conn, (struct wh_repl_head){ WH_REPL_HELLO },
		     wh_bytes_of(&hello, sizeof(hello)));
	self->unlisted = wh_idmap_next(&survey->ends.map, NULL);
}

static void follow(struct wh_replica *replica)
{
	struct wh_standby *self = &replica->standby;

	if (!accept_epoch(replica)) {
		wh_repl_send(&self->conn,
			     (struct wh_repl_head){ WH_REPL_STALE, .value = replica->member.epoch },
			     wh_text(""));
		fail(replica, "this node has accepted a later epoch");
		return;
	}
	if (replica->role == WH_IS_HALTED)
		return;
	send_hello(replica);
	for (unsigned at = 0; at < WH_LANES; at++) {
		self->lanes[at].taken_bytes = self->lanes[at].done_bytes = 0;
		self->lanes[at].next = (struct wh_wal_position){ 0 };
		self->lanes[at].is_joining = replica->member.is_joining;
	}
	self->state = WH_STANDBY_FOLLOWING;
	self->report = (struct wh_repl_report){ 0 };
	self->heard_us = self->report_us = replica->now_us;
}

static void send_ends(struct wh_replica *replica)
{
	struct wh_standby *self = &replica->standby;
	struct wh_wal_position ends[ENDS_PER_FRAME];

	while (self->unlisted != NULL && wh_repl_has_room(&self->conn, sizeof(ends))) {
		size_t count = 0;

		for (; self->unlisted != NULL && count < ENDS_PER_FRAME;
		     self->unlisted = wh_idmap_next(&replica->survey.ends.map, self->unlisted))
			ends[count++] =
				(struct wh_wal_position){ self->unlisted->key,
							  wh_ends_decode(self->unlisted->value) };
		wh_repl_send(&self->conn, (struct wh_repl_head){ WH_REPL_SEGMENTS },
			     wh_bytes_of(ends, count * sizeof(*ends)));
	}
}

static void send_report(struct wh_replica *replica)
{
	struct wh_standby *self = &replica->standby;
	struct wh_repl_report report = self->report;
	struct wh_disk_space space;
	bool is_due = replica->now_us >= self->report_us;

	report.time_us = self->heartbeat.time_us;
	report.can_serve = replica->client_link_down_us == WH_NEVER;
	for (unsigned lane = 0; lane < WH_LANES; lane++)
		report.done_bytes[lane] = self->lanes[lane].done_bytes;
	if (!is_due && memcmp(&report, &self->report, sizeof(report)) == 0)
		return;
	if (is_due) {
		bool is_known = replica->disk->ops->measure(replica->disk, &space) == 0 &&
				space.total_bytes > 0;

		report.free_bytes = is_known ? space.free_bytes : WH_DISK_UNKNOWN_BYTES;
		self->report_us = replica->now_us + WH_HEARTBEAT_US;
	}
	if (wh_repl_send(&self->conn, (struct wh_repl_head){ WH_REPL_REPORT },
			 wh_bytes_of(&report, sizeof(report))))
		self->report = report;
}

static void on_heartbeat(struct wh_replica *replica, const struct wh_repl_heartbeat *heartbeat)
{
	struct wh_standby *self = &replica->standby;

	if (heartbeat->is_serving && !self->heartbeat.is_serving) {
		wh_control_log(replica->base,
			       "this node is a standby of '%s', the primary of epoch %" PRIu64,
			       self->target.name, self->greeting.epoch);
		self->link_error[0] = '\0';
		memset(self->logged_errors, 0, sizeof(self->logged_errors));
	}
	self->heartbeat = *heartbeat;
}

static void on_frame(struct wh_replica *replica, struct wh_repl_frame *frame)
{
	struct wh_standby *self = &replica->standby;
	enum wh_repl_type type = frame->head.type;
	bool is_following = self->state == WH_STANDBY_FOLLOWING;
	char text[WH_REPL_TEXT_BYTES + 1];

	if (is_following)
		self->heard_us = replica->now_us;
	if (type == WH_REPL_GREETING && self->state == WH_STANDBY_CONNECTING) {
		on_greeting(replica, frame->payload);
	} else if (type == WH_REPL_REFUSAL && frame->head.value == 1 && is_following) {
		wh_replica_set_aside(replica);
	} else if (type == WH_REPL_REFUSAL) {
		snprintf(text, sizeof(text), "%.*s", (int)frame->head.bytes,
			 (char *)frame->payload);
		fail(replica, text);
		self->link_us = replica->now_us + RECONNECT_US;
	} else if (type == WH_REPL_HEARTBEAT && is_following) {
		on_heartbeat(replica, frame->payload);
	} else if (type == WH_REPL_FLOWS && is_following) {
		wh_flows_take(replica, frame);
	} else if (type >= WH_REPL_JOIN && type <= WH_REPL_REMOVE && is_following &&
		   self->unlisted == NULL) {
		self->conn.fault = wh_copy_take(replica, frame);
		if (self->conn.fault == NULL)
			return;
	} else {
		self->conn.fault = "it sent a frame out of turn";
	}
	wh_heap_free(replica->heap, frame);
}

/* Only this node's view of etcd can tell whether etcd is down, or just the primary's way there. */
static bool may_relieve(const struct wh_replica *replica)
{
	const struct wh_election *election = &replica->election;

	return replica->standby.heartbeat.wants_relief && election->health == WH_ETCD_OK &&
	       !election->is_alive && replica->client_link_down_us == WH_NEVER &&
	       wh_record_is_in_sync(&election->record, replica->member.id);
}

static void check_link(struct wh_replica *replica)
{
	struct wh_standby *self = &replica->standby;
	const char *error = wh_repl_error(&self->conn);
	uint64_t busy_us = WH_MIN(self->heartbeat.busy_ms * WH_MILLISECOND_US, BUSY_US_MAX);

	if (self->state == WH_STANDBY_CONNECTING) {
		if (error == NULL && wh_replica_since_us(replica, self->link_us) < CONNECT_US)
			return;
		self->is_primary_gone =
			targets_named_node(replica) &&
			replica->links->ops->state(self->conn.link) == WH_LINK_REFUSED;
		fail(replica, error != NULL ? error : "it does not answer");
	} else if (error != NULL) {
		fail(replica, error);
	} else if (self->state == WH_STANDBY_FOLLOWING &&
		   wh_replica_since_us(replica, self->heard_us) >= WH_SILENCE_US + busy_us) {
		fail(replica, "it has fallen silent");
	} else if (may_relieve(replica)) {
		fail(replica, "it cannot go on, and cannot reach etcd");
		self->is_primary_gone = true;
		self->link_us = replica->now_us + CONNECT_US;
	}
}

void wh_standby_advance(struct wh_replica *replica)
{
	struct wh_standby *self = &replica->standby;

	for (struct wh_repl_frame *frame; (frame = wh_repl_receive(&self->conn)) != NULL;)
		on_frame(replica, frame);
	if (self->state != WH_STANDBY_IDLE)
		check_link(replica);
	if (self->state == WH_STANDBY_IDLE)
		connect_if_due(replica);
	if (self->state != WH_STANDBY_FOLLOWING && wh_copy_is_idle(replica)) {
		wh_survey_update(replica);
		if (self->state == WH_STANDBY_GREETED && replica->role == WH_IS_STANDBY)
			follow(replica);
	}
	if (self->state != WH_STANDBY_FOLLOWING)
		return;
	send_ends(replica);
	wh_copy_advance(replica);
	if (self->unlisted == NULL && replica->role == WH_IS_STANDBY)
		send_report(replica);
}
