/* Sequences of faults that aim at one safety rule each. They take their chances like any other
 * fault: if the cluster is not where a story expects it, the story goes on regardless. */
#include "tests/sim/cluster/client.h"

#define WAIT_US (5 * WH_SECOND_US)

static struct node *primary, *standby, *third;
static uint64_t epoch;

static bool later_epoch_commits(void)
{
	return audit.epoch > epoch;
}

static bool standby_has_left(void)
{
	return !audit_is_in_set(standby);
}

static bool standby_is_copying(void)
{
	return replica_of(standby) != NULL && !wh_copy_is_idle(replica_of(standby));
}

static bool set_is_growing(void)
{
	const struct wh_replica *replica = replica_of(primary);

	return replica != NULL && replica->election.proposes != WH_NO_PROPOSAL &&
	       wh_record_set_size(&replica->election.proposal) == NODES;
}

static void work(uint64_t bursts)
{
	for (; bursts > 0; bursts--) {
		clients_burst();
		await(NULL, draw(60 * MS));
	}
}

static void leave_standby_behind(void)
{
	node_crash(standby, CRASH_KILL, WAIT_US);
	await(standby_has_left, WAIT_US);
	work(1 + draw(12));
	standby->boots_us = run.now_us;
}

/* A primary wakes from a pause, and finds its standbys again while etcd cannot tell it the news. */
static void old_primary_returns(void)
{
	primary->paused_until_us = run.now_us + WAIT_US;
	await(later_epoch_commits, WAIT_US);
	etcd_lose_quorum(3 * WH_SECOND_US);
	node_crash(standby, CRASH_KILL, draw_magnitude(16));
	node_crash(third, CRASH_KILL, draw_magnitude(16));
	primary->paused_until_us = 0;
	work(8);
}

/* A standby dies as it is being added to the set, and etcd's answer is lost. */
static void swap_is_unanswered(void)
{
	leave_standby_behind();
	await(set_is_growing, WAIT_US);
	*(chance(50) ? &primary->etcd_deaf_until_us : &primary->etcd_mute_until_us) =
		run.now_us + faults_draw_us();
	node_crash(standby, CRASH_KILL, faults_draw_us());
	work(3);
}

/* A standby is killed between a write and its sync, and is back before it can be dropped. */
static void write_is_unsynced(void)
{
	etcd_lose_quorum(WH_SECOND_US);
	standby->crash = CRASH_KILL;
	standby->crashes_unsynced = true;
	standby->steps_to_crash = draw(2);
	standby->down_us = draw_magnitude(17);
	work(3);
}

/* The primary comes back without its last writes, before any other node has taken over. */
static void primary_forgets(void)
{
	disk_take_image(primary);
	work(1 + draw(6));
	primary->harm = PICK(HARM_ROLLBACK, HARM_LAST_WRITE);
	node_crash(primary, CRASH_POWER, draw_magnitude(19));
	await(later_epoch_commits, faults_draw_us());
}

/* The primary's last write, with the acks that free old segments, is on no other disk. */
static void tail_is_alone(void)
{
	uint64_t duration_us = 100 * MS + draw(WH_SECOND_US);

	work(4 + draw(8));
	await(NULL, draw(2) * 1200 * MS);
	fault_isolate(primary, duration_us);
	(chance(70) ? clients_ack_stragglers : clients_burst)();
	await(NULL, duration_us - MS);
	node_crash(primary, CRASH_POWER, chance(60) ? draw_magnitude(17) : 3 * WH_SECOND_US);
	await(later_epoch_commits, faults_draw_us());
}

/* A node that is behind, or is in the middle of its catch-up, sees the primary die. */
static void catch_up_is_cut_short(void)
{
	leave_standby_behind();
	if (chance(70))
		await(standby_is_copying, WH_SECOND_US);
	take_steps(draw(200));
	node_crash(chance(60) ? primary : standby, CRASH_KILL, faults_draw_us());
	if (chance(30))
		node_crash(third, CRASH_KILL, faults_draw_us());
}

static bool primary_has_opened(void)
{
	return replica_of(primary) != NULL && primary->control.store != NULL;
}

/* etcd lists a node that is behind, and the only other copy of the last commit lacks a later write.
 */
static void record_is_stale(void)
{
	unsigned revision = etcd_revision() + 1;

	node_crash(third, CRASH_KILL, 200 * MS);
	await(NULL, 200 * MS);
	await(cluster_is_whole, WAIT_US);
	node_crash(standby, CRASH_KILL, 2 * WAIT_US);
	await(standby_has_left, WAIT_US);
	work(2);
	fault_isolate(primary, 100 * MS);
	work(1);
	fault_roll_back_etcd(revision);
	node_crash(primary, CRASH_POWER, MS);
	await(primary_has_opened, WAIT_US);
	take_steps(draw(60));
	node_crash(primary, CRASH_KILL, WAIT_US);
	standby->boots_us = run.now_us;
	await(later_epoch_commits, WAIT_US);
}

/* The operator restores the cluster on a node that is behind, while the others are away. */
static void restore_is_hasty(void)
{
	await(NULL, 300 * MS);
	leave_standby_behind();
	node_crash(primary, CRASH_KILL, faults_draw_us() + 3 * WH_SECOND_US);
	node_crash(third, CRASH_KILL, faults_draw_us() + 3 * WH_SECOND_US);
	fault_wipe_etcd();
}

/* A standby of the set fails a read, takes its copy for damaged, and dies while that is replaced.
 */
static void copy_is_replaced(void)
{
	work(4 + draw(8));
	etcd_lose_quorum(WH_SECOND_US);
	fault_fail_read(standby);
	await(standby_is_copying, WH_SECOND_US);
	take_steps(draw(60));
	node_crash(standby, CRASH_KILL, draw_magnitude(20));
	audit_disk(standby);
}

/* A node comes back with an empty disk, perhaps to a cluster in trouble. */
static void disk_is_replaced(void)
{
	struct node *node = any_node();

	node->harm = HARM_WIPE;
	node_crash(node, CRASH_POWER, faults_draw_us());
}

/* All nodes lose power, and one comes back with an earlier disk. */
static void disk_goes_back(void)
{
	struct node *victim = any_node();

	disk_take_image(victim);
	work(1 + draw(12));
	victim->harm = HARM_ROLLBACK;
	FOR_EACH_NODE(node)
		node_crash(node, CRASH_POWER, draw_magnitude(21));
}

static void primary_hands_over(void)
{
	if (chance(70))
		operator_switch_over(standby);
	else
		node_stop(primary, faults_draw_us());
	await(later_epoch_commits, faults_draw_us());
}

/* The primary's disk is so full that it has to recycle segments. */
static void disk_stays_full(void)
{
	work(3 + draw(6));
	primary->disk.faults.squeezed_until_us = run.now_us + 2 * WH_SECOND_US;
	primary->disk.faults.takes_freed_space = true;
	work(4);
	clients_ack_stragglers();
	await(NULL, faults_draw_us());
}

void story_play(void)
{
	static void (*const stories[])(void) = {
		old_primary_returns, swap_is_unanswered,    write_is_unsynced, primary_forgets,
		tail_is_alone,       catch_up_is_cut_short, disk_stays_full,   record_is_stale,
		restore_is_hasty,    copy_is_replaced,      disk_is_replaced,  disk_goes_back,
		primary_hands_over,
	};
	uint64_t story = draw(WH_COUNT_OF(stories));

	if (!await(cluster_is_whole, WAIT_US))
		return;
	primary = serving_node();
	standby = next_node(primary, 1 + draw(2));
	third = &nodes[NODES - primary->index - standby->index];
	epoch = node_epoch(primary);
	work(2);
	fault_aim();
	/* Only with min_copies 1 does a restore need more nodes than a takeover. */
	(plan.min_copies == 1 && chance(20) ? restore_is_hasty : stories[story])();
}
