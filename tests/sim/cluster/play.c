/* One seed: its plan, its schedule, and its stages from the founding to the last checks. */
#include "control/store/private.h"
#include "tests/sim/cluster/client.h"

#define STEP_US_MAX 20
#define STAGE_US_MAX (90 * WH_SECOND_US)
#define STEPS_MAX 2000000 /* for a role that never comes to rest */

/* What the index of an idle store and the maps of the segments may take. */
#define INDEX_BYTES_MAX (12 * WH_KIB)
#define ENDS_BYTES_MAX (3 * WH_KIB)

struct cluster_plan plan;

static uint64_t steps;

/* The actors are the nodes, and then these. */
static const struct actor {
	uint64_t (*due_us)(void);
	void (*step)(void);
} others[] = {
	{ links_due_us, links_step },
	{ etcd_due_us, etcd_step },
	{ clients_due_us, clients_step },
	{ operator_due_us, operator_step },
};

static void draw_plan(void)
{
	plan = (struct cluster_plan){ .min_copies = chance(80) ? 2 : 1 };
	plan.changes_min_copies = chance(15);
	plan.starts_alone = chance(15);
	plan.has_backlog = chance(20);
	plan.queues = 1 + draw(QUEUES_MAX);
	plan.deduplicating = chance(50) ? draw(wh_bit(plan.queues)) : 0;
	plan.has_stream = chance(30);
	plan.segment_bytes = PICK(16, 16, 32, 64) * WH_KIB;
	plan.subqueue_bytes_max = PICK(1, 3000, 0, 0);
	plan.link_latency_bits = PICK(6, 10, 14);
	plan.etcd_latency_bits = PICK(10, 14, 17);
	plan.splitting = PICK(0, 5, 40);
	plan.narrowing = PICK(0, 10, 60);
	plan.stragglers = PICK(0, 10, 30);
	plan.huge_bodies = PICK(0, 0, 2, 6);
	plan.polls_per_hiccup = PICK(0, 100, 1000);
	TRACE("min_copies %u, %u queues, segments of %zu KiB", plan.min_copies, plan.queues,
	      plan.segment_bytes / WH_KIB);
}

static void describe(void)
{
	struct wh_cluster_status status;

	FOR_EACH_NODE(node) {
		if (replica_of(node) == NULL) {
			print_line("%s is not running in the cluster", node->name);
			continue;
		}
		wh_replica_status(replica_of(node), &status);
		print_line("%s: role %d, %u copies, %zu bytes in %zu files, %zu in memory. %s %s",
			   node->name, status.role, status.copies,
			   memory_disk_used_bytes(&node->disk), memory_disk_file_count(&node->disk),
			   node->store_heap.used_bytes, status.problem, status.etcd_problem);
	}
}

/* Steps a random actor that is due, or else advances the clock to when the next one is. */
static void step(uint64_t limit_us)
{
	unsigned ready[NODES + WH_COUNT_OF(others)], count = 0;
	uint64_t next_us = limit_us;

	for (unsigned actor = 0; actor < WH_COUNT_OF(ready); actor++) {
		uint64_t due_us =
			actor < NODES ? node_due_us(&nodes[actor]) : others[actor - NODES].due_us();

		if (due_us > WH_MAX(next_us, run.now_us))
			continue;
		if (WH_MAX(due_us, run.now_us) < next_us)
			count = 0;
		next_us = WH_MAX(due_us, run.now_us);
		ready[count++] = actor;
	}
	run.now_us = WH_MAX(next_us, run.now_us);
	if (count == 0)
		return;

	unsigned actor = ready[count > 1 ? draw(count) : 0];

	if (actor < NODES)
		node_step(&nodes[actor]);
	else
		others[actor - NODES].step();
	run.now_us += draw(STEP_US_MAX);
	if (++steps == STEPS_MAX) {
		describe();
		fail("the cluster does not come to rest");
	}
}

bool await(bool (*is_over)(void), uint64_t duration_us)
{
	for (uint64_t until_us = run.now_us + duration_us; run.now_us < until_us; step(until_us)) {
		if (is_over != NULL && is_over())
			return true;
	}
	return false;
}

void take_steps(uint64_t count)
{
	for (uint64_t until_us = run.now_us + WH_SECOND_US; count > 0 && run.now_us < until_us;
	     count--)
		step(until_us);
}

static void run_stage(bool (*is_over)(void), const char *aim)
{
	TRACE("waiting until %s", aim);
	if (await(is_over, STAGE_US_MAX))
		return;
	describe();
	if (is_over == clients_have_finished)
		ledger_check_losses();
	fail("the run stalled before %s", aim);
}

static bool lone_broker_is_gone(void)
{
	return !nodes[0].is_running || !nodes[0].process.is_alone;
}

static void run_lone_broker(void)
{
	await(NULL, nodes[0].boots_us - run.now_us + MS);
	for (uint64_t bursts = 1 + draw(6); bursts > 0; bursts--)
		fault_aim();
	if (chance(50))
		node_stop(nodes, MS);
	else
		node_crash(nodes, PICK(CRASH_KILL, CRASH_POWER), MS);
	run_stage(lone_broker_is_gone, "the lone broker has stopped");
	reach(PATH_FOUNDED_ON_DATA);
}

static size_t memory_bytes_max(const struct node *node)
{
	size_t bytes = sizeof(struct wh_replica) + ENDS_BYTES_MAX;

	if (node->control.store == NULL)
		return bytes;
	return bytes + (NODES - 1) * (sizeof(struct wh_peer) + ENDS_BYTES_MAX) +
	       sizeof(struct wh_store) + INDEX_BYTES_MAX;
}

static bool is_at_rest(void)
{
	FOR_EACH_NODE(node) {
		if (node->disk.job_count > 0 ||
		    node->store_heap.used_bytes > memory_bytes_max(node))
			return false;
	}
	return cluster_is_whole() && disks_are_tidy(serving_node());
}

static void inject_faults(void)
{
	if (chance(85))
		await(cluster_is_whole, 5 * WH_SECOND_US);
	for (uint64_t bursts = draw(6); bursts > 0; bursts--)
		fault_aim();
	for (uint64_t rounds = 1 + draw(3); rounds > 0; rounds--) {
		if (chance(65))
			story_play();
		for (uint64_t faults = draw(5); faults > 0; faults--)
			fault_at_random();
	}
	await(NULL, faults_draw_us());
	faults_end();
}

void play(uint64_t seed)
{
	run.random.state = seed;
	run.random.state = wh_random_next(&run.random);
	run.now_us = RUN_START_US;
	steps = 0;
	draw_plan();
	nodes_reset();
	disks_reset();
	images_reset();
	links_reset();
	etcd_reset();
	audit_reset();
	ledger_reset();
	clients_reset();
	faults_reset();
	operator_reset();
	if (plan.starts_alone)
		run_lone_broker();
	inject_faults();
	run_stage(cluster_is_whole, "the set is full");
	clients_finish();
	run_stage(clients_have_finished, "the queues are drained");
	ledger_count_duplicates();
	clients_delete_queues();
	run_stage(clients_have_deleted, "the streams and the ids are deleted");
	run_stage(is_at_rest, "disk space and memory are back");
	faults_review();
	FOR_EACH_NODE(node)
		audit_disk(node);
}
