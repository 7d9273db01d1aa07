#include "tests/sim/world.h"

#include "dataplane/lib/timer.h"
#include "tests/sim/bounds.h"
#include "tests/sim/broker.h"
#include "tests/sim/content.h"
#include "tests/sim/crowd.h"
#include "tests/sim/disk/files.h"
#include "tests/sim/link.h"
#include "tests/sim/operator.h"
#include "tests/sim/scenes/scenes.h"

#define ACTORS_MAX (DATA_CORES_MAX + 3)
#define TURN_US_MAX 20
#define HITCH_BITS 18 /* up to a quarter of a second */
#define STORM_US_MAX (20 * WH_SECOND_US)
#define STAGE_US_MAX (600 * WH_SECOND_US)
#define SCENES 6

/* The actors are the broker's roles, and after them the crowd. */
static uint64_t starved_until_us[ACTORS_MAX];
static uint64_t stage_began_us;

static uint64_t due_us(unsigned actor)
{
	uint64_t wanted_us = actor < broker_roles() ? broker_due_us(actor) : crowd_due_us();

	return WH_MAX(wanted_us, starved_until_us[actor]);
}

static void hitch(void)
{
	unsigned actor = draw(broker_roles() + 1);
	uint64_t until_us = run.now_us + draw_magnitude(HITCH_BITS);

	if (actor < broker_roles() && chance(50))
		broker_delay_msg(actor, until_us);
	else if (starved_until_us[actor] <= run.now_us)
		starved_until_us[actor] = until_us;
}

/* Gives a turn to one of those who want it, or else moves the clock to when somebody will. */
static void step(uint64_t limit_us)
{
	unsigned ready[ACTORS_MAX], count = 0;
	uint64_t next_us = limit_us;

	for (unsigned actor = 0; actor <= broker_roles(); actor++) {
		uint64_t actor_us = due_us(actor);

		if (actor_us <= run.now_us)
			ready[count++] = actor;
		next_us = WH_MIN(next_us, actor_us);
	}
	if (count == 0) {
		run.now_us = next_us;
		return;
	}

	unsigned actor = ready[draw(count)];
	bool was_exhausted = broker_is_exhausted();

	if (actor < broker_roles())
		broker_turn(actor);
	else
		crowd_turn();
	if (was_exhausted || broker_is_exhausted())
		crowd_condemn_declarers();
	run.now_us += draw(TURN_US_MAX);
	if (run.plan.turns_per_hitch > 0 && draw(run.plan.turns_per_hitch) == 0)
		hitch();
}

static bool storm_is_over(void)
{
	return crowd_actions() >= run.plan.storm_actions ||
	       run.now_us >= stage_began_us + STORM_US_MAX;
}

static bool crowd_is_gone(void)
{
	return crowd_size() == 0;
}

static bool all_is_back(void)
{
	return broker_memory_is_back() && (!run.plan.has_store || broker_disk_is_within(0));
}

static void step_towards(uint64_t since_us, const char *aim)
{
	if (run.now_us >= since_us + STAGE_US_MAX) {
		broker_describe();
		crowd_describe();
		fail("the run stalled before %s", aim);
	}
	step(since_us + STAGE_US_MAX);
}

/* A scene may outlast the storm, and may need the calm to free memory for its publishes. */
static void end_storm_if_due(void)
{
	if (run.stage == STORM && storm_is_over())
		run.stage = CALM;
}

void world_await(uint64_t since_us, const char *aim)
{
	end_storm_if_due();
	step_towards(since_us, aim);
}

void world_pause(uint64_t duration_us)
{
	/* Scenes poll with growing pauses, so this ends one that polls in vain. */
	EXPECT(duration_us < STAGE_US_MAX, "a scene has stalled");
	for (uint64_t until_us = run.now_us + duration_us; run.now_us < until_us;) {
		end_storm_if_due();
		step(until_us);
	}
}

static void play_scenes(void)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "routing", scene_routing },
		{ "routing", scene_routing },
		{ "churn", scene_churn },
		{ "transactions", scene_transactions },
		{ "transactions", scene_transactions },
		{ "dead letters", scene_dead_letters },
		{ "dead letters", scene_dead_letters },
		{ "expiry", scene_expiry },
		{ "expiry", scene_expiry },
		{ "forwarding", scene_forwarding },
		{ "desertion", scene_desertion },
		{ "desertion", scene_desertion },
		{ "stampede", scene_stampede },
		{ "stampede", scene_stampede },
		{ "poison", scene_poison },
		{ "retries", scene_retries },
		{ "delays", scene_delays },
		{ "priorities", scene_priorities },
		{ "consumer priorities", scene_consumer_priorities },
		{ "takeover", scene_takeover },
		{ "replies", scene_replies },
		{ "queue expiry", scene_queue_expiry },
		{ "ack timeout", scene_ack_timeout },
		{ "SYN flood", scene_syn_flood },
	};

	stage_began_us = run.now_us;
	for (unsigned left = SCENES; left > 0; left--) {
		size_t at = draw(WH_COUNT_OF(scenes));

		TRACE("scene: %s", scenes[at].name);
		scenes[at].play();
	}
}

static void play(enum stage stage, bool (*is_over)(void), const char *aim)
{
	TRACE("waiting until %s", aim);
	run.stage = stage;
	stage_began_us = run.now_us;
	while (!is_over())
		step_towards(stage_began_us, aim);
}

/* There is no second life in which to try again, so the first start meets no trouble. */
static void open_store(void)
{
	unsigned requests_per_trouble = run.plan.requests_per_trouble;

	files_start();
	run.plan.requests_per_trouble = 0;
	broker_open_store();
	run.plan.requests_per_trouble = requests_per_trouble;
}

void world_play(uint64_t seed)
{
	run_start(seed, false);
	content_start();
	oracle_start();
	link_start();
	broker_start();
	if (run.plan.has_store)
		open_store();
	bounds_start();
	operator_start();
	crowd_start();

	/* A scene cannot go on without what it declares. */
	if (!run.plan.exhaustible)
		play_scenes();
	if (run.stage == STORM)
		play(STORM, storm_is_over, "the storm is over");
	play(CALM, operator_saw_queues_empty, "the publishers are done and the queues are empty");
	play(LEAVING, crowd_is_gone, "every client has closed");
	oracle_finish();
	crowd_add_janitor();
	play(TIDYING, crowd_is_gone, "the queues are deleted");
	play(SETTLING, broker_is_deserted, "no connection and no queue is left");
	broker_delete_standard_objects();
	play(SETTLING, all_is_back, "every role has freed its memory, and the store its files");
}
