/* A node's life: its start, its poll function and its clock, and how it ends. */
#include <stdio.h>

#include "control/replica/private.h"

#define HURRIED_TICK_US (10 * WH_MILLISECOND_US)
#define HURRY_US WH_SECOND_US

/* A longer gap between two polls was a pause, and counts as only this long. */
#define GAP_US_MAX (250 * WH_MILLISECOND_US)

#define SET_ASIDE                                                                                  \
	"%s has confirmed messages that the cluster lacks, since a disk or etcd was rolled back. " \
	"They are kept. Move the directory aside, and this node will join anew"

static void on_tick(struct wh_timer *timer, uint64_t now_us)
{
	(void)now_us;
	WH_CONTAINER_OF(timer, struct wh_replica, timer)->is_due = true;
}

static bool read_member(struct wh_replica *replica, char error[WH_STORE_ERROR_BYTES])
{
	const struct wh_member *member = &replica->member;
	const char *path = replica->disk->path;
	int failure = wh_member_read(replica->disk, replica->heap, &replica->member);

	if (failure == -EBADMSG)
		snprintf(error, WH_STORE_ERROR_BYTES,
			 "%s/" WH_MEMBER_NAME
			 " is damaged. Nothing was changed. If the cluster has "
			 "a primary, move the directory aside, and this node will join anew",
			 path);
	else if (failure == -EPROTO)
		snprintf(error, WH_STORE_ERROR_BYTES,
			 "%s/" WH_MEMBER_NAME
			 " has a later format. Nothing was changed. Run a newer "
			 "wirehare",
			 path);
	else if (failure != 0)
		snprintf(error, WH_STORE_ERROR_BYTES, "cannot read %s/" WH_MEMBER_NAME ": %s", path,
			 strerror(-failure));
	else if (member->is_set_aside)
		snprintf(error, WH_STORE_ERROR_BYTES, SET_ASIDE, path);
	else if (member->cluster != 0 && !member->is_joining &&
		 !wh_replica_is_named(replica, member->name))
		snprintf(error, WH_STORE_ERROR_BYTES,
			 "%s belongs to the node '%s', and this one is '%s'. Nothing was changed. "
			 "Start it with --node-name %s, or give a new node an empty directory",
			 path, member->name, wh_replica_name(replica), member->name);
	else
		return true;
	return false;
}

struct wh_replica *wh_replica_create(struct wh_control_base *base,
				     const struct wh_replica_settings *settings,
				     char error[WH_STORE_ERROR_BYTES])
{
	struct wh_replica *replica = wh_heap_zalloc(settings->store.heap, sizeof(*replica));

	replica->base = base;
	replica->heap = settings->store.heap;
	replica->disk = settings->store.disk;
	replica->links = settings->links;
	replica->settings = *settings;
	replica->random.state = settings->store.random;
	replica->polled_real_us = base->now_us;
	replica->client_link_down_us = WH_NEVER;
	replica->is_due = true;
	if (!read_member(replica, error)) {
		wh_heap_free(replica->heap, replica);
		return NULL;
	}
	wh_record_decode(replica->member.record, &replica->election.record);
	wh_timer_init(&replica->timer, on_tick);
	wh_index_init(&replica->survey.index, replica->heap);
	wh_list_init(&replica->primary.peers);
	wh_standby_init(replica);
	wh_flows_init(replica);
	wh_replica_hurry(replica);
	base->budget.store_heap = replica->heap;
	return replica;
}

struct wh_node_identity wh_replica_identity(const struct wh_replica *replica)
{
	struct wh_node_identity identity = replica->settings.identity;

	identity.id = replica->member.id;
	return identity;
}

void wh_replica_hurry(struct wh_replica *replica)
{
	replica->hurries_until_us = replica->now_us + HURRY_US;
	replica->election.due_us = replica->now_us;
	replica->is_due = true;
}

void wh_replica_halt(struct wh_replica *replica, enum wh_replica_request request,
		     const char *format, ...)
{
	char line[WH_STORE_ERROR_BYTES];
	va_list arguments;

	if (replica->role == WH_IS_HALTED)
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	wh_control_log(replica->base, "%s", line);
	replica->role = WH_IS_HALTED;
	replica->request = request;
	replica->is_due = true;
}

void wh_replica_fail_disk(struct wh_replica *replica, const char *name, int error)
{
	wh_replica_halt(
		replica, WH_REPLICA_RETRY,
		"cannot write %s/%s: %s. This node keeps no copy until its disk works again",
		replica->disk->path, name, strerror(-error));
}

static void update_member(struct wh_replica *replica)
{
	struct wh_member *member = &replica->member;

	memcpy(member->name, wh_replica_name(replica), sizeof(member->name));
	memset(member->record, 0, sizeof(member->record));
	if (replica->election.record.cluster != 0)
		wh_record_encode(&replica->election.record, member->record);
}

bool wh_replica_save(struct wh_replica *replica)
{
	update_member(replica);

	int error = wh_member_write(replica->disk, replica->heap, &replica->member);

	if (error != 0)
		wh_replica_fail_disk(replica, WH_MEMBER_NAME, error);
	return error == 0;
}

static void on_record_saved(struct wh_member_writer *writer, int error)
{
	struct wh_replica *replica = WH_CONTAINER_OF(writer, struct wh_replica, member_writer);

	if (error != 0)
		wh_replica_fail_disk(replica, WH_MEMBER_NAME, error);
	else if (replica->has_unsaved_record)
		wh_replica_save_record(replica);
}

void wh_replica_save_record(struct wh_replica *replica)
{
	struct wh_member_writer *writer = &replica->member_writer;

	if (replica->primary.store == NULL) {
		wh_replica_save(replica);
		return;
	}
	replica->has_unsaved_record = writer->memory != NULL;
	if (replica->has_unsaved_record)
		return;
	update_member(replica);
	*writer = (struct wh_member_writer){ replica->disk, replica->heap, on_record_saved };
	wh_member_start_write(writer, &replica->member);
}

void wh_replica_set_aside(struct wh_replica *replica)
{
	replica->member.is_set_aside = true;
	if (wh_replica_save(replica))
		wh_replica_halt(replica, WH_REPLICA_EXIT, SET_ASIDE, replica->disk->path);
}

static bool owns_address(const struct wh_replica *replica)
{
	const struct wh_cluster_record *record = &replica->election.record;
	bool has_others = false;

	for (unsigned at = 0; at < record->node_count; at++) {
		const struct wh_node_identity *node = &record->nodes[at].identity;

		if (wh_replica_is_named(replica, node->name))
			continue;
		if (strcmp(node->client_address, replica->settings.identity.client_address) == 0)
			return false;
		has_others = true;
	}
	return has_others;
}

static void advance_clock(struct wh_replica *replica)
{
	uint64_t real_us = WH_MAX(replica->base->now_us, replica->polled_real_us);

	replica->now_us += WH_MIN(real_us - replica->polled_real_us, GAP_US_MAX);
	replica->polled_real_us = real_us;
}

static void advance(struct wh_replica *replica)
{
	if (replica->role != WH_IS_HALTED)
		wh_peers_accept(replica);
	if (replica->role == WH_IS_STANDBY)
		wh_standby_advance(replica);
	if (replica->role == WH_IS_PRIMARY)
		wh_primary_advance(replica);
	if (replica->role != WH_IS_HALTED)
		wh_election_advance(replica);
	if (replica->role == WH_IS_HALTED) {
		wh_standby_disconnect(replica);
		wh_peers_close(replica);
		wh_timer_stop(&replica->timer);
	} else if (!wh_timer_running(&replica->timer) || wh_replica_is_hurrying(replica)) {
		uint64_t tick_us =
			wh_replica_is_hurrying(replica) ? HURRIED_TICK_US : WH_HEARTBEAT_US;

		wh_timer_set(&replica->base->wheel, &replica->timer,
			     replica->base->now_us + tick_us);
		replica->owns_address = owns_address(replica);
	}
	replica->links->ops->flush(replica->links);
}

bool wh_replica_poll(struct wh_replica *replica)
{
	struct wh_store_mirror *mirror = &replica->primary.mirror;
	bool worked = replica->primary.store == NULL && replica->disk->ops->poll(replica->disk);

	advance_clock(replica);
	worked |= replica->links->ops->poll(replica->links);
	worked |= replica->election.is_asking && wh_election_receive(replica);
	if (!worked && !replica->is_due && !mirror->has_news)
		return false;
	replica->is_due = mirror->has_news = false;
	advance(replica);
	return true;
}

bool wh_replica_leave(struct wh_replica *replica, bool is_store_closed)
{
	struct wh_primary *primary = &replica->primary;

	if (replica->role != WH_IS_PRIMARY || primary->store == NULL) {
		wh_replica_halt(replica, WH_REPLICA_RESTART,
				"this node closes its links to the cluster");
	} else if (primary->resigning_us == WH_NEVER &&
		   (is_store_closed || primary->mirror.lacks_copies)) {
		const struct wh_peer *successor = wh_primary_successor(replica);

		if (!is_store_closed)
			wh_control_log_at(
				replica->base, WH_LOG_WARNING,
				"there are too few copies to commit the last acks. Nothing "
				"confirmed is lost, but some messages may come again");
		if (successor != NULL)
			wh_primary_resign(replica, successor->hello.identity.name);
		else
			wh_replica_halt(
				replica, WH_REPLICA_RESTART,
				"this node is no longer the primary, and no standby can take over");
	}
	return replica->role == WH_IS_HALTED;
}

void wh_replica_set_client_link(struct wh_replica *replica, bool is_up)
{
	replica->is_due |= is_up != (replica->client_link_down_us == WH_NEVER);
	if (is_up)
		replica->client_link_down_us = WH_NEVER;
	else if (replica->client_link_down_us == WH_NEVER)
		replica->client_link_down_us = replica->now_us;
}

struct wh_replica_orders wh_replica_orders(const struct wh_replica *replica)
{
	return (struct wh_replica_orders){
		.request = replica->request,
		.serves_until_us = wh_primary_is_serving(replica)
					   ? replica->primary.confirmed_real_us + WH_SILENCE_US
					   : 0,
		.owns_address = replica->owns_address,
		.awaits_peer = replica->role == WH_IS_PRIMARY ? replica->primary.awaits_peer
							      : !wh_copy_is_idle(replica),
	};
}
