/* Reads and changes the record in etcd, renews the lease, and decides when a standby campaigns.
 *
 * Every change is a compare-and-swap on the record's whole text, which is never the same twice. So
 * a swap that was given up can take effect only while the record is still the one that it saw. */
#include <inttypes.h>
#include <stdio.h>

#include "control/replica/private.h"

#define READ_US (250 * WH_MILLISECOND_US)
#define HURRIED_READ_US (50 * WH_MILLISECOND_US)
#define RENEW_US (500 * WH_MILLISECOND_US)

void wh_election_propose(struct wh_replica *replica, const struct wh_cluster_record *record)
{
	struct wh_election *self = &replica->election;

	self->proposes = WH_PROPOSES_CHANGE;
	self->proposal = *record;
	self->proposal.change = wh_replica_new_id(replica);
	memcpy(self->expected, self->text, sizeof(self->expected));
	self->due_us = replica->now_us;
	replica->is_due = true;
}

static bool names_same_primary(const struct wh_cluster_record *a, const struct wh_cluster_record *b)
{
	return a->cluster == b->cluster && a->epoch == b->epoch &&
	       strcmp(a->primary, b->primary) == 0 && strcmp(a->successor, b->successor) == 0;
}

/* A restore needs to know the nodes and min_copies. Changes of the set alone are not worth a sync.
 */
static bool differs_in_nodes(const struct wh_cluster_record *a, const struct wh_cluster_record *b)
{
	if (a->node_count != b->node_count || a->min_copies != b->min_copies ||
	    a->witnesses != b->witnesses)
		return true;
	for (unsigned at = 0; at < a->node_count; at++) {
		if (strcmp(a->nodes[at].identity.address, b->nodes[at].identity.address) != 0)
			return true;
	}
	return false;
}

static void adopt(struct wh_replica *replica, const struct wh_cluster_record *record)
{
	struct wh_election *self = &replica->election;
	bool is_same_primary = names_same_primary(&self->record, record);
	bool is_worth_saving = differs_in_nodes(&self->record, record);

	self->record = *record;
	if (replica->role == WH_IS_STANDBY) {
		wh_survey_check_owner(replica);
		if (!is_same_primary)
			wh_standby_on_new_primary(replica);
	}
	if (is_worth_saving && replica->role != WH_IS_HALTED &&
	    replica->member.cluster == record->cluster)
		wh_replica_save_record(replica);
}

static void log_set(const struct wh_replica *replica, const struct wh_cluster_record *record)
{
	const struct wh_cluster_record *before = &replica->election.record;

	for (unsigned at = 0; at < record->node_count; at++) {
		const struct wh_cluster_node *node = &record->nodes[at];

		if (node->is_in_sync != wh_record_is_in_sync(before, node->identity.id))
			wh_control_log_at(
				replica->base, WH_LOG_WARNING,
				"node '%s' %s the in-sync set, which now has %u; min_copies "
				"is %u",
				node->identity.name, node->is_in_sync ? "is in" : "has left",
				wh_record_set_size(record), record->min_copies);
	}
}

static void set_health(struct wh_replica *replica, enum wh_etcd_health health)
{
	struct wh_election *self = &replica->election;
	struct wh_cluster_status status;
	bool is_news = health != self->health;

	self->health = health;
	if (health == WH_ETCD_UNREACHABLE)
		is_news = !self->is_outage_logged &&
			  wh_replica_since_us(replica, self->answered_us) >= WH_SILENCE_US;
	if (health != WH_ETCD_OK && is_news) {
		wh_replica_status(replica, &status);
		wh_control_log_at(replica->base, WH_LOG_ERROR, "%s", status.etcd_problem);
	} else if (health == WH_ETCD_OK && self->is_outage_logged) {
		wh_control_log_at(replica->base, WH_LOG_WARNING, "etcd answers again");
	}
	self->is_outage_logged =
		health == WH_ETCD_UNREACHABLE && (self->is_outage_logged || is_news);
}

static void on_own_change(struct wh_replica *replica, const struct wh_cluster_record *record)
{
	char why[WH_REPLICA_TEXT_BYTES];

	if (wh_replica_is_named(replica, record->primary)) {
		log_set(replica, record);
		return;
	}
	snprintf(why, sizeof(why), "it has named '%s' as its successor", record->successor);
	wh_primary_step_down(replica, why);
}

/* A primary that has failed cannot log this itself. */
static void log_replacement(const struct wh_replica *replica,
			    const struct wh_cluster_record *record)
{
	const char *former = replica->election.record.primary;

	if (former[0] != '\0' && strcmp(former, record->primary) != 0)
		wh_control_log_at(replica->base, WH_LOG_WARNING,
				  "node '%s' has lost its place as the primary", former);
}

/* Takes in a text that differs from the last one. Returns what it says about etcd. */
static enum wh_etcd_health on_new_text(struct wh_replica *replica, bool has_won)
{
	struct wh_election *self = &replica->election;
	struct wh_cluster_record record;

	memcpy(self->text, self->request.record, sizeof(self->text));
	if (self->text[0] == '\0')
		return WH_ETCD_NO_RECORD;
	if (!wh_record_decode(self->text, &record))
		return WH_ETCD_BAD_RECORD;
	if (replica->role == WH_IS_PRIMARY && has_won)
		on_own_change(replica, &record);
	else if (replica->role == WH_IS_STANDBY && has_won)
		log_replacement(replica, &record);
	else if (replica->role == WH_IS_PRIMARY && record.change != self->record.change)
		wh_primary_step_down(replica, "another node has changed the record in etcd");
	if (replica->role != WH_IS_HALTED)
		adopt(replica, &record);
	return WH_ETCD_OK;
}

static enum wh_etcd_health health_of_same_text(const struct wh_election *self)
{
	struct wh_cluster_record record;

	if (self->text[0] == '\0')
		return WH_ETCD_NO_RECORD;
	if (self->health != WH_ETCD_UNREACHABLE)
		return self->health;
	return wh_record_decode(self->text, &record) ? WH_ETCD_OK : WH_ETCD_BAD_RECORD;
}

static void on_answer(struct wh_replica *replica)
{
	struct wh_election *self = &replica->election;
	const struct wh_etcd_request *request = &self->request;
	bool is_swap = request->op == WH_ETCD_SWAP;
	bool has_won = is_swap && strcmp(request->record, request->desired) == 0;
	bool is_elected = has_won && self->proposes == WH_PROPOSES_SELF;

	if (is_swap)
		self->proposes = WH_NO_PROPOSAL;
	self->is_alive = request->is_alive;
	self->answered_us = replica->now_us;
	set_health(replica, strcmp(request->record, self->text) != 0 ? on_new_text(replica, has_won)
								     : health_of_same_text(self));
	if (is_elected && replica->role == WH_IS_STANDBY)
		wh_primary_begin(replica);
	if (replica->role == WH_IS_PRIMARY && self->health != WH_ETCD_BAD_RECORD)
		replica->primary.confirmed_real_us =
			WH_MAX(replica->primary.confirmed_real_us, self->asked_real_us);
}

bool wh_election_receive(struct wh_replica *replica)
{
	struct wh_election *self = &replica->election;

	if (!replica->settings.etcd->ops->poll(replica->settings.etcd))
		return false;
	self->is_asking = false;
	if (replica->role == WH_IS_HALTED)
		return true;
	if (self->request.is_answered) {
		on_answer(replica);
		return true;
	}
	/* If a standby's swap takes effect after all, it will read that, and act on it then. */
	if (self->request.op == WH_ETCD_SWAP && replica->role != WH_IS_PRIMARY)
		self->proposes = WH_NO_PROPOSAL;
	memcpy(self->error, self->request.error, sizeof(self->error));
	set_health(replica, WH_ETCD_UNREACHABLE);
	self->due_us = WH_MAX(self->due_us, replica->now_us + HURRIED_READ_US);
	return true;
}

static bool may_campaign(const struct wh_replica *replica)
{
	const struct wh_election *self = &replica->election;
	const struct wh_cluster_record *record = &self->record;
	const struct wh_standby *standby = &replica->standby;
	bool is_silent = wh_replica_since_us(replica, standby->heard_us) >= WH_SILENCE_US;

	if (self->health != WH_ETCD_OK || self->proposes != WH_NO_PROPOSAL ||
	    replica->base->is_stopping || standby->state > WH_STANDBY_CONNECTING ||
	    !wh_survey_is_whole(replica) ||
	    (!wh_record_is_in_sync(record, replica->member.id) && wh_rule_holds(WH_RULE_SET_ONLY)))
		return false;
	/* A successor may have the only copy of the last write, so it needs no clients' link. */
	if (wh_replica_is_named(replica, record->successor))
		return true;
	if (replica->client_link_down_us != WH_NEVER)
		return false;
	return wh_replica_is_named(replica, record->primary) ||
	       (standby->is_primary_gone && replica->now_us >= standby->restrained_until_us) ||
	       (is_silent && (!self->is_alive || record->primary[0] == '\0'));
}

static void campaign(struct wh_replica *replica)
{
	struct wh_cluster_record record = replica->election.record;
	struct wh_node_identity identity = wh_replica_identity(replica);
	const struct wh_recovery *recovery = &replica->survey.recovery;
	uint64_t last =
		recovery->segment_count > 0 ? recovery->segments[recovery->segment_count - 1] : 0;

	/* A store that began as a backup has segments from the epochs of another cluster. */
	record.epoch = WH_MAX(WH_MAX(record.epoch, replica->member.epoch), last >> WH_EPOCH_SHIFT);
	if (record.epoch >= WH_EPOCH_MAX) {
		wh_replica_halt(replica, WH_REPLICA_EXIT, "the cluster has used its last epoch");
		return;
	}
	record.epoch++;
	wh_record_enlist(&record, &identity);
	if (!wh_replica_is_named(replica, record.primary))
		wh_record_drop(&record, record.primary);
	memcpy(record.primary, identity.name, sizeof(record.primary));
	record.successor[0] = '\0';
	wh_standby_disconnect(replica);
	wh_election_propose(replica, &record);
	replica->election.proposes = WH_PROPOSES_SELF;
}

static void ask(struct wh_replica *replica)
{
	struct wh_election *self = &replica->election;
	struct wh_etcd_request *request = &self->request;
	uint64_t pause_us = wh_replica_is_hurrying(replica) ? HURRIED_READ_US : READ_US;

	request->op = WH_ETCD_READ;
	if (self->proposes != WH_NO_PROPOSAL) {
		request->op = WH_ETCD_SWAP;
		memcpy(request->expected, self->expected, sizeof(request->expected));
		wh_record_encode(&self->proposal, request->desired);
		pause_us = 0;
	} else if (wh_primary_wants_lease(replica) && self->text[0] != '\0') {
		request->op = WH_ETCD_HOLD;
		memcpy(request->expected, self->text, sizeof(request->expected));
		pause_us = RENEW_US;
	}
	self->is_asking = true;
	self->asked_real_us = replica->base->now_us;
	self->due_us = replica->now_us + pause_us;
	replica->settings.etcd->ops->submit(replica->settings.etcd, request);
}

void wh_election_advance(struct wh_replica *replica)
{
	struct wh_election *self = &replica->election;

	if (self->is_asking)
		return;
	if (replica->role == WH_IS_STANDBY && may_campaign(replica))
		campaign(replica);
	if (replica->role != WH_IS_HALTED && replica->now_us >= self->due_us)
		ask(replica);
}
