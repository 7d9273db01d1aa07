/* A stress run: random clients and some scenarios, then a drain and a check for leaks. */
#include "tests/sim/bounds.h"
#include "tests/sim/broker.h"
#include "tests/sim/clients.h"
#include "tests/sim/content.h"
#include "tests/sim/disk.h"
#include "tests/sim/link.h"
#include "tests/sim/operator.h"
#include "tests/sim/scenarios/scenarios.h"

#define SCENARIOS 7

static void play_scenarios(void)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenarios[] = {
		{ "routing", scenario_routing },
		{ "routing", scenario_routing },
		{ "churn", scenario_churn },
		{ "transactions", scenario_transactions },
		{ "transactions", scenario_transactions },
		{ "dead letters", scenario_dead_letters },
		{ "dead letters", scenario_dead_letters },
		{ "expiry", scenario_expiry },
		{ "expiry", scenario_expiry },
		{ "forwarding", scenario_forwarding },
		{ "peer gone", scenario_peer_gone },
		{ "peer gone", scenario_peer_gone },
		{ "mass dead letters", scenario_mass_dead_letters },
		{ "mass dead letters", scenario_mass_dead_letters },
		{ "slow method", scenario_slow_method },
		{ "slow method", scenario_slow_method },
		{ "browsing", scenario_browsing },
		{ "browsing", scenario_browsing },
		{ "browsing", scenario_browsing },
		{ "poison", scenario_poison },
		{ "retries", scenario_retries },
		{ "groups", scenario_groups },
		{ "groups", scenario_groups },
		{ "stream", scenario_stream },
		{ "stream", scenario_stream },
		{ "deduplication", scenario_deduplication },
		{ "delays", scenario_delays },
		{ "priorities", scenario_priorities },
		{ "consumer priorities", scenario_consumer_priorities },
		{ "single active consumer", scenario_single_active },
		{ "replies", scenario_replies },
		{ "queue expiry", scenario_queue_expiry },
		{ "ack timeout", scenario_ack_timeout },
		{ "SYN flood", scenario_syn_flood },
	};

	for (unsigned left = SCENARIOS; left > 0; left--) {
		size_t at = draw(WH_COUNT_OF(scenarios));

		TRACE("scenario: %s", scenarios[at].name);
		scenarios[at].play();
	}
}

static bool clients_are_gone(void)
{
	return clients_count() == 0;
}

static bool all_is_freed(void)
{
	return broker_memory_is_back() && (!run.plan.has_store || broker_disk_is_within(0));
}

/* A stress run has no restart in which to try again, so the store opens without faults. */
static void open_store(void)
{
	unsigned requests_per_fault = run.plan.requests_per_fault;

	run.plan.requests_per_fault = 0;
	broker_open_store();
	disk.options.requests_per_fault = requests_per_fault;
}

/* The input of a client that went away while it was blocked waits for room. Deleting the queues
 * makes that room, and the input may then declare a queue again. */
static void delete_queues(void)
{
	bool may_redeclare;

	do {
		may_redeclare = !broker_has_no_connection();
		clients_add_cleanup();
		sim_run_stage(STAGE_CLEANUP, clients_are_gone, "the queues are deleted");
		sim_run_stage(STAGE_CLEANUP, broker_has_no_connection, "no connection is left");
	} while (may_redeclare && !broker_is_empty());
}

void stress_play(uint64_t seed)
{
	run_start(seed, false);
	content_start();
	oracle_start();
	link_start();
	broker_start();
	memory_disk_reset(&disk, (struct disk_options){ 0 });
	bounds_start(); /* before the store first measures the disk */
	if (run.plan.has_store)
		open_store();
	operator_start();
	clients_start();

	/* Under exhausted memory a declare may be refused, which a scenario cannot recover from. */
	if (!run.plan.exhaustible)
		play_scenarios();
	if (run.stage == STAGE_STRESS)
		sim_run_stage(STAGE_STRESS, stress_is_over, "the stress stage is over");
	sim_run_stage(STAGE_DRAIN, operator_saw_queues_empty,
		      "the publishers are done and the queues are empty");
	sim_run_stage(STAGE_DISCONNECT, clients_are_gone, "every client has closed");
	oracle_finish();
	delete_queues();
	sim_run_stage(STAGE_QUIESCE, broker_is_empty, "no connection and no queue is left");
	broker_delete_standard_objects();
	sim_run_stage(STAGE_QUIESCE, all_is_freed,
		      "every role has freed its memory, and the store its files");
}
