#include "tests/sim/crash/lives.h"

#include <stdlib.h>
#include <unistd.h>

#include "tests/sim/broker.h"
#include "tests/sim/content.h"
#include "tests/sim/coverage.h"
#include "tests/sim/crash/clerk.h"
#include "tests/sim/crash/flood.h"
#include "tests/sim/crash/siege.h"
#include "tests/sim/crowd.h"
#include "tests/sim/disk/disk.h"
#include "tests/sim/disk/faults.h"
#include "tests/sim/disk/files.h"
#include "tests/sim/link.h"
#include "tests/sim/operator.h"

#define LIVES_MAX 8
#define SIEGE_PERCENT 20
#define LIFE_BITS 8    /* of a life's seed */
#define LETTER_BITS 16 /* of the numbers that one life gives its letters */
#define FIRST_UNIX_US (1800000000 * WH_SECOND_US)
#define PINNED_PER_STUCK_BYTE 2
#define LULL_US_MAX (2500 * WH_MILLISECOND_US)

static struct clerk clerks[CLERKS_MAX];
static unsigned clerk_count;
static bool opening, stopping;

/* The crash comes at this many more steps of the disk's, of one chore or of any. */
static uint64_t steps_left;
static enum chore fatal_chore;

_Noreturn static void end_life(bool crashed)
{
	bool cuts_power = chance(65);

	TRACE("the broker %s%s", crashed ? "crashes" : "has stopped",
	      cuts_power ? ", and the power fails" : "");
	cover(!crashed ? EVENT_CLEAN_STOP : cuts_power ? EVENT_POWER_CUT : EVENT_KILL);
	if (opening || (crashed && stopping))
		cover(opening ? EVENT_CRASH_OPENING : EVENT_CRASH_STOPPING);
	disk_abandon();
	if (cuts_power)
		files_cut_power();
	for (unsigned at = 0; at < clerk_count; at++)
		desk_end_life(clerks[at].desk, crashed, clerks[at].vouched);
	history->crashes += crashed;
	history->ended_us = unix_us();
	_exit(EXIT_SUCCESS);
}

static void count_down(enum chore chore)
{
	if ((fatal_chore == CHORES || chore == fatal_chore) && steps_left-- == 0)
		end_life(true);
}

static void plan_crash(enum chore chore, uint64_t steps)
{
	fatal_chore = chore;
	steps_left = steps;
	disk_watch(count_down);
}

static void work(uint64_t actions)
{
	unsigned pace_bits = PICK(6, 9, 12);

	for (; actions > 0; actions--) {
		clerk_act(&clerks[draw(clerk_count)]);
		world_pause(draw(100) == 0 ? draw(LULL_US_MAX) : draw_magnitude(pace_bits));
	}
}

_Noreturn static void stop(bool has_clerks)
{
	stopping = true;
	if (chance(25))
		plan_crash(CHORES, draw_magnitude(4));
	for (unsigned at = 0; has_clerks && at < clerk_count; at++)
		client_condemn(clerks[at].peer->client);
	operator_stop();
	for (uint64_t left = has_clerks ? draw(10) : 0; left > 0 && !operator_has_stopped(); left--)
		work(1);
	AWAIT(operator_has_stopped());
	end_life(false);
}

static void finish(void)
{
	size_t stuck_bytes = 0;

	for (unsigned at = 0; at < clerk_count; at++)
		stuck_bytes += clerk_drain(&clerks[at]);
	AWAIT(broker_disk_is_within(PINNED_PER_STUCK_BYTE * stuck_bytes));
	for (unsigned at = 0; at < clerk_count; at++)
		clerk_ack_all(&clerks[at]);
	AWAIT(broker_disk_is_within(0));
	for (unsigned at = 0; at < clerk_count; at++)
		clerk_clear_desk(&clerks[at]);
	if (chance(20))
		flood_play();
	broker_delete_standard_objects();
	AWAIT(broker_memory_is_back() && broker_disk_is_within(0));
}

static void start_broker(bool is_last)
{
	run.stage = SCRIPTED;
	run.epoch_us = history->ended_us + draw(PICK(1, 10000, 2000000, 100000000)) - run.now_us;
	letter_number_from((uint64_t)history->life << LETTER_BITS);
	link_start();
	broker_start();
	operator_start();
	crowd_start();
	opening = true;
	if (!is_last && chance(15))
		plan_crash(CHORES, draw_magnitude(6));
	if (!broker_open_store())
		end_life(true);
	opening = false;
}

static void live(bool is_last)
{
	TRACE("life %u", history->life);
	start_broker(is_last);
	/* The cleaner seldom writes, so it would otherwise be spared. */
	if (!is_last && chance(15))
		plan_crash(CHORE_CLEANING, draw(6));
	else if (!is_last && chance(50))
		plan_crash(draw(CHORES + 1), draw(PICK(4, 20, 100)));
	if (!is_last && chance(8)) {
		world_pause(draw_magnitude(22));
		if (chance(50))
			stop(false);
		end_life(true);
	}
	for (unsigned at = 0; at < clerk_count; at++)
		clerk_start(&clerks[at]);
	work(draw(PICK(30, 300, 300, 800)));
	if (is_last)
		finish();
	else if (chance(35))
		stop(true);
	else
		end_life(true);
}

_Noreturn static void live_besieged(void)
{
	faults_spare();
	start_broker(!siege_has_begun());
	if (siege_has_begun() && chance(40))
		plan_crash(draw(CHORES + 1), draw(PICK(4, 20, 100)));
	siege_play();
	siege_expect_stop();
	if (chance(25))
		stop(false);
	end_life(true);
}

/* It comes before the clerks' lives, and leaves them nothing but its files. */
static void play_siege(uint64_t seed)
{
	faults_start();
	siege_start();
	for (uint64_t life = 1; !siege_is_over(); life++) {
		pid_t child = run_fork();

		if (child == 0) {
			run_start(~(seed << LIFE_BITS | life), true);
			live_besieged();
		}
		if (!run_passed(child))
			_exit(EXIT_FAILURE);
	}
	history->crashes = 0;
}

void lives_play(uint64_t seed)
{
	run_start(seed, true);
	content_start();
	files_start();
	history = reserve_shared(sizeof(*history));
	history->ended_us = FIRST_UNIX_US;
	if (chance(SIEGE_PERCENT))
		play_siege(seed);
	clerk_count = 1 + draw(CLERKS_MAX);
	for (unsigned at = 0; at < clerk_count; at++) {
		clerks[at].desk = reserve_shared(sizeof(struct desk));
		desk_init(clerks[at].desk, at);
	}
	for (unsigned lives = 2 + draw(LIVES_MAX - 1); !history->finished; history->life++) {
		pid_t child = run_fork();

		if (child == 0) {
			run_start(seed << LIFE_BITS | history->life, true);
			live(history->life + 1 >= lives);
			history->finished = true;
			_exit(EXIT_SUCCESS);
		}
		if (!run_passed(child))
			_exit(EXIT_FAILURE);
	}
}
