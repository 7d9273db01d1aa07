/* Injects faults, and knows which of them the cluster has promised to survive.
 *
 * Most faults destroy nothing that is synced, and may come at any time and in any number. The
 * others harm a disk or etcd. Of those there is one at a time, until the cluster is whole again. */
#include "tests/sim/cluster/client.h"

#define AIM_STEPS_MAX 120

static bool has_ended;
static bool has_been_whole;        /* since the last harm */
static uint64_t harmed_at_commits; /* of the audit */
static uint64_t seen_change;       /* of the record */

void faults_reset(void)
{
	has_ended = has_been_whole = false;
	harmed_at_commits = 0;
}

/* Most of the protocol's timers are near two seconds. */
uint64_t faults_draw_us(void)
{
	return chance(50) ? draw_magnitude(20) : draw(4 * WH_SECOND_US);
}

static uint64_t draw_end_us(void)
{
	return run.now_us + faults_draw_us();
}

bool cluster_is_whole(void)
{
	if (wh_record_set_size(&etcd_record) < NODES || !etcd_has_record())
		return false;

	const struct node *primary = serving_node();
	const struct wh_replica *replica = primary != NULL ? replica_of(primary) : NULL;

	return replica != NULL && !primary->process.is_stopping &&
	       replica->election.record.change == etcd_record.change &&
	       wh_in_sync_present(replica, &etcd_record) == NODES && !etcd_may_change();
}

void faults_review(void)
{
	if (!cluster_is_whole() || audit.commits < harmed_at_commits + 2)
		return;
	has_been_whole = true;
	audit.doubts_record = false;
	FOR_EACH_NODE(node)
		node->is_harmed = false;
}

/* A node whose disk has failed a read takes its copy for damaged, and so cannot vouch for it. */
static bool has_sound_disks(void)
{
	FOR_EACH_NODE(node) {
		const struct disk_faults *faults = &node->disk.faults;

		if (run.now_us < faults->failing_until_us || node->fails_read ||
		    (node->is_running && faults->errors > node->process.errors_before))
			return false;
	}
	return true;
}

/* With min_copies 1, what is confirmed may be on one disk only. */
static bool may_harm(unsigned copies_needed)
{
	faults_review();
	return has_been_whole && has_sound_disks() && !has_ended && !plan.changes_min_copies &&
	       plan.min_copies >= copies_needed;
}

static void note_harm(void)
{
	harmed_at_commits = audit.commits;
	has_been_whole = false;
}

/* A wiped node needs another of the set. A node that has lost writes, and does not know it, needs
 * whichever node answers it to have them. Nor may a primary still count on what it has said. */
static bool others_can_cover(struct node *node, enum harm harm)
{
	const struct wh_cluster_node *listed = wh_record_node(&etcd_record, node->name);
	unsigned others = 0;

	FOR_EACH_NODE(other) {
		const struct wh_replica *replica = replica_of(other);

		if (replica != NULL && harm != HARM_WIPE &&
		    wh_peer_find(replica, node->name) != NULL)
			return false;
		others += other != node && audit_is_in_set(other);
	}
	if (harm == HARM_WIPE)
		return others > 0;
	return others == NODES - 1 || (listed != NULL && !listed->is_in_sync && !etcd_may_change());
}

void faults_harm_disk(struct node *node)
{
	static const char *const texts[] = { "", "is wiped", "is rolled back",
					     "has its last write damaged" };
	enum harm harm = node->harm;

	node->harm = HARM_NONE;
	if (harm == HARM_NONE || !may_harm(2) || !others_can_cover(node, harm) ||
	    !disk_harm(node, harm))
		return;
	TRACE("%s's disk %s", node->name, texts[harm]);
	reach(PATH_DISK_WIPE + harm - HARM_WIPE);
	node->is_harmed = true;
	note_harm();
}

void fault_aim(void)
{
	clients_burst();
	take_steps(draw(AIM_STEPS_MAX));
	faults_review();
}

void fault_crash(struct node *node, enum crash crash, uint64_t down_us)
{
	if (node->is_running && chance(60)) {
		node_crash(node, crash, down_us);
		return;
	}
	node->crash = crash;
	node->down_us = down_us;
	node->steps_to_crash = draw_magnitude(6);
	node->crashes_unsynced = false;
}

static void cut(struct node *from, const struct node *to, uint64_t until_us)
{
	TRACE("nothing gets from %s to %s for %lu ms", from->name, to->name,
	      (until_us - run.now_us) / MS);
	from->cut_until_us[to->index] = until_us;
}

void fault_isolate(struct node *node, uint64_t duration_us)
{
	for (unsigned steps = 1; steps < NODES; steps++) {
		cut(node, next_node(node, steps), run.now_us + duration_us);
		cut(next_node(node, steps), node, run.now_us + duration_us);
	}
}

static void crash(struct node *node)
{
	fault_crash(node, PICK(CRASH_KILL, CRASH_POWER), faults_draw_us());
}

static void crash_and_harm(struct node *node)
{
	node->harm = PICK(HARM_WIPE, HARM_ROLLBACK, HARM_LAST_WRITE);
	crash(node);
}

static void cut_all_power(struct node *node)
{
	node->harm = PICK(HARM_NONE, HARM_ROLLBACK, HARM_LAST_WRITE);
	FOR_EACH_NODE(each)
		node_crash(each, CRASH_POWER, faults_draw_us());
}

static void stop(struct node *node)
{
	node_stop(node, faults_draw_us());
}

static void pause_node(struct node *node)
{
	if (node->is_running)
		node->paused_until_us = draw_end_us();
	TRACE("%s is paused until %lu ms", node->name, node->paused_until_us / MS);
}

static void cut_etcd(struct node *node)
{
	*(chance(50) ? &node->etcd_mute_until_us : &node->etcd_deaf_until_us) = draw_end_us();
	TRACE("%s cannot reach etcd until %lu ms, or hear it until %lu ms", node->name,
	      node->etcd_mute_until_us / MS, node->etcd_deaf_until_us / MS);
}

static void partition(struct node *node)
{
	struct node *other = next_node(node, 1 + draw(NODES - 1));
	uint64_t until_us = draw_end_us();

	if (chance(40)) {
		fault_isolate(node, until_us - run.now_us);
		if (chance(50))
			node->etcd_mute_until_us = until_us;
		return;
	}
	if (chance(70))
		cut(node, other, until_us);
	if (chance(70))
		cut(other, node, until_us);
}

static bool needs_sound_disks(void)
{
	return audit.doubts_record || nodes[0].is_harmed || nodes[1].is_harmed ||
	       nodes[2].is_harmed;
}

void fault_fail_read(struct node *node)
{
	if (needs_sound_disks())
		return;
	node_crash(node, CRASH_KILL, MS);
	node->fails_read = true;
}

static void fail_disk(struct node *node)
{
	if (needs_sound_disks())
		return;
	node->disk.faults.failing_until_us = draw_end_us();
	node->disk.faults.failing_percent = PICK(5, 30, 100);
	TRACE("%s's disk fails until %lu ms", node->name, node->disk.faults.failing_until_us / MS);
}

static void hang_disk(struct node *node)
{
	node->hung_until_us = draw_end_us() + draw(2) * 2 * WH_SECOND_US;
	TRACE("%s's disk hangs until %lu ms", node->name, node->hung_until_us / MS);
}

static void fill_disk(struct node *node)
{
	struct disk_faults *faults = &node->disk.faults;

	faults->squeezed_until_us = draw_end_us() + WH_SECOND_US;
	faults->squeezed_capacity_bytes =
		memory_disk_used_bytes(&node->disk) + draw(4 * plan.segment_bytes);
	faults->takes_freed_space = chance(50);
	TRACE("%s's disk is full until %lu ms", node->name, faults->squeezed_until_us / MS);
}

static void unplug_clients(struct node *node)
{
	node->unplugged_until_us = draw_end_us() + draw(2) * 2 * WH_SECOND_US;
	TRACE("%s has no link to clients until %lu ms", node->name, node->unplugged_until_us / MS);
}

static void upset_etcd(struct node *node)
{
	(void)node;
	if (chance(70))
		etcd_lose_quorum(faults_draw_us());
	else
		etcd_upset_lease();
}

/* A restore counts the nodes that its node knows of. With min_copies 2, any two nodes will do. */
static bool do_nodes_know_each_other(void)
{
	FOR_EACH_NODE(node) {
		const struct wh_member *member = image_member(node);
		struct wh_cluster_record record;

		if (member == NULL || !wh_record_decode(member->record, &record) ||
		    record.node_count + (wh_record_node(&record, node->name) == NULL) < NODES)
			return false;
	}
	return true;
}

void fault_wipe_etcd(void)
{
	if (!may_harm(1) || (plan.min_copies == 1 && !do_nodes_know_each_other()))
		return;
	note_harm();
	etcd_wipe();
}

/* Whichever two nodes then take over, one must have a whole copy with the last commit. */
void fault_roll_back_etcd(unsigned revision)
{
	unsigned copies = 0;

	FOR_EACH_NODE(node)
		copies += audit_is_in_set(node);
	if (!may_harm(2) || copies < 2)
		return;
	note_harm();
	etcd_roll_back(revision);
}

static void harm_etcd(struct node *node)
{
	(void)node;
	if (chance(50))
		fault_wipe_etcd();
	else
		fault_roll_back_etcd(draw(etcd_revision() + 1));
}

/* The primary, or the node that is about to be, gets over half of all faults. */
static struct node *pick_victim(void)
{
	const char *name =
		etcd_record.primary[0] != '\0' ? etcd_record.primary : etcd_record.successor;

	return name[0] != '\0' && chance(30) ? &nodes[name[0] - 'a'] : any_node();
}

static bool record_has_changed(void)
{
	return etcd_record.change != seen_change;
}

static bool node_is_joining(void)
{
	FOR_EACH_NODE(node) {
		if (replica_of(node) != NULL && replica_of(node)->member.is_joining)
			return true;
	}
	return false;
}

void fault_at_random(void)
{
	static void (*const faults[])(struct node * node) = {
		crash,
		crash,
		crash,
		crash_and_harm,
		crash_and_harm,
		cut_all_power,
		stop,
		pause_node,
		pause_node,
		partition,
		partition,
		cut_etcd,
		upset_etcd,
		harm_etcd,
		harm_etcd,
		fail_disk,
		hang_disk,
		fill_disk,
		operator_switch_over,
		unplug_clients,
		operator_switch_over,
	};
	bool (*const moments[])(void) = { NULL, record_has_changed, node_is_joining,
					  cluster_is_whole };

	if (chance(30))
		disk_take_image(any_node());
	seen_change = etcd_record.change;
	await(moments[draw(WH_COUNT_OF(moments))], faults_draw_us());
	fault_aim();
	if (plan.changes_min_copies && chance(60))
		operator_reconfigure();

	struct node *victim = pick_victim();

	faults[draw(WH_COUNT_OF(faults))](victim);
}

static bool faults_are_over(void)
{
	FOR_EACH_NODE(node) {
		uint64_t until_us = WH_MAX(node->paused_until_us, node->hung_until_us);

		until_us = WH_MAX(until_us, node->unplugged_until_us);
		until_us = WH_MAX(until_us, node->disk.faults.failing_until_us);
		until_us = WH_MAX(until_us, node->disk.faults.squeezed_until_us);
		for (unsigned to = 0; to < NODES; to++)
			until_us = WH_MAX(until_us, node->cut_until_us[to]);
		if (run.now_us < until_us || !node->is_running)
			return false;
	}
	return true;
}

void faults_end(void)
{
	has_ended = true;
	FOR_EACH_NODE(node)
		node->crash = CRASH_NONE;
	await(faults_are_over, 20 * WH_SECOND_US);
	TRACE("the faults have ended");
	operator_trust_nodes();
}
