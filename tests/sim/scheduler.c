/* Interleaves the roles and the clients at random, with hiccups that hold one up. */
#include "tests/sim/scheduler.h"

#include "tests/sim/broker.h"
#include "tests/sim/clients.h"

#define ACTORS_MAX (DATA_CORES_MAX + 3)
#define POLL_US_MAX 20
#define HICCUP_BITS 18 /* up to a quarter of a second */
#define STRESS_US_MAX (20 * WH_SECOND_US)
#define STAGE_US_MAX (600 * WH_SECOND_US)

/* The actors are the broker's roles, and after them the clients' host. */
static uint64_t starved_until_us[ACTORS_MAX];
static uint64_t stage_began_us = RUN_START_US;

static uint64_t due_us(unsigned actor)
{
	uint64_t wanted_us = actor < broker_roles() ? broker_due_us(actor) : clients_due_us();

	return WH_MAX(wanted_us, starved_until_us[actor]);
}

static void hiccup(void)
{
	unsigned actor = draw(broker_roles() + 1);
	uint64_t until_us = run.now_us + draw_magnitude(HICCUP_BITS);

	if (actor < broker_roles() && chance(50))
		broker_delay_msg(actor, until_us);
	else if (starved_until_us[actor] <= run.now_us)
		starved_until_us[actor] = until_us;
}

/* Polls a random actor that is due, or else advances the clock to when the next one is. */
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
		broker_poll(actor);
	else
		clients_poll();
	if (was_exhausted || broker_is_exhausted())
		clients_close_declarers();
	run.now_us += draw(POLL_US_MAX);
	if (run.plan.polls_per_hiccup > 0 && draw(run.plan.polls_per_hiccup) == 0)
		hiccup();
}

bool stress_is_over(void)
{
	return clients_actions() >= run.plan.stress_actions ||
	       run.now_us >= stage_began_us + STRESS_US_MAX;
}

static void step_towards(uint64_t since_us, const char *aim)
{
	if (run.now_us >= since_us + STAGE_US_MAX) {
		broker_describe();
		clients_describe();
		fail("the run stalled before %s", aim);
	}
	step(since_us + STAGE_US_MAX);
}

/* A scenario may outlast the stress stage, and need the drain to free memory for its publishes. */
static void end_stress_if_due(void)
{
	if (run.stage == STAGE_STRESS && stress_is_over())
		run.stage = STAGE_DRAIN;
}

void sim_await(uint64_t since_us, const char *aim)
{
	end_stress_if_due();
	step_towards(since_us, aim);
}

void sim_sleep(uint64_t duration_us)
{
	/* Scenarios retry with growing pauses, so this check ends one that retries in vain. */
	EXPECT(duration_us < STAGE_US_MAX, "a scenario has stalled");
	for (uint64_t until_us = run.now_us + duration_us; run.now_us < until_us;) {
		end_stress_if_due();
		step(until_us);
	}
}

void sim_run_stage(enum stage stage, bool (*is_over)(void), const char *aim)
{
	TRACE("waiting until %s", aim);
	run.stage = stage;
	stage_began_us = run.now_us;
	while (!is_over())
		step_towards(stage_began_us, aim);
}
