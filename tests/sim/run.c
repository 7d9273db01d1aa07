/* Draws a run's plan from its seed; and randomness, processes, memory and output. */
#include "tests/sim/run.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define CPU_SECONDS_MAX 120 /* for a loop that never returns to the scheduler */

struct run run;

uint64_t draw(uint64_t bound)
{
	return wh_random_below(&run.random, bound);
}

uint64_t draw_magnitude(unsigned bits)
{
	return draw(wh_bit(draw(bits + 1)));
}

bool chance(unsigned percent)
{
	return draw(100) < percent;
}

/* Many values are often 0 or small: a run with few kinds of fault explores each more deeply. */
static void draw_plan(struct plan *plan)
{
	plan->data_cores = 1 + draw(DATA_CORES_MAX);
	plan->short_of_memory = chance(30);
	plan->memory_bytes = plan->short_of_memory ? (2 + draw(3)) * WH_MIB : 256 * WH_MIB;
	plan->exhaustible = plan->short_of_memory && chance(50);

	plan->queued_bytes_max = plan->short_of_memory ? PICK(0, 0, 3 * WH_MIB / 2) : 0;
	plan->rate_max = plan->short_of_memory ? PICK(0, 0, 0, 500) : 0;
	plan->loss = PICK(0, 0, 0, 1, 2, 5);
	plan->duplication = PICK(0, 0, 3);
	plan->reordering = PICK(0, 0, 2, 20);
	plan->busy = PICK(0, 0, 10);
	plan->splitting = PICK(0, 5, 60);
	plan->mtu = PICK(576, 1500, 1500, 9000);
	plan->window_bytes = PICK(20000, 256 * WH_KIB, 256 * WH_KIB);
	plan->latency_us = PICK(1, 20, 200);
	plan->polls_per_hiccup = PICK(0, 50, 300, 2000);

	plan->clients = 2 + draw(plan->short_of_memory ? 18 : 9);
	plan->work_queues = 1 + draw(WORK_QUEUES_MAX);
	plan->idle_queues = draw(2);
	plan->bad_endings = PICK(0, 30, 80);
	plan->large_bodies = PICK(0, 1, 10, 40);
	plan->publish_bytes = (plan->short_of_memory ? 16 : PICK(1, 4, 12)) * WH_MIB;
	plan->stress_actions = PICK(300, 1500, 5000);
}

static void draw_store(struct plan *plan, bool crashes)
{
	plan->has_store = crashes || chance(plan->short_of_memory ? 50 : 30);
	plan->short_of_disk = plan->has_store && plan->short_of_memory && chance(50);
	plan->durable = plan->has_store && chance(60);
	plan->segment_bytes = (crashes ? PICK(16, 16, 64, 256) : PICK(64, 256, 1024)) * WH_KIB;
	plan->subqueue_bytes_max = PICK(1, 3000, 50000, 0);
	plan->free_bytes_min = 4 * plan->segment_bytes;
	plan->disk_delay_bits = PICK(4, 9, 13);
	plan->requests_per_fault = crashes ? PICK(0, 0, 20, 200) : PICK(0, 0, 500);
	plan->ends_at_refusal = !crashes && plan->requests_per_fault > 0;
	plan->matches_patterns = !crashes && chance(25);
	if (!crashes)
		return;
	/* A crash client both publishes and acks, and should get much done in a short boot. */
	plan->short_of_memory = plan->exhaustible = plan->short_of_disk = false;
	plan->queued_bytes_max = plan->rate_max = 0;
	plan->memory_bytes = 256 * WH_MIB;
	plan->loss = plan->duplication = plan->reordering = 0;
	plan->mtu = 9000;
}

void run_start(uint64_t seed, bool crashes)
{
	const struct plan *plan = &run.plan;

	run.random.state = seed;
	run.random.state = wh_random_next(&run.random);
	run.now_us = RUN_START_US;
	draw_plan(&run.plan);
	draw_store(&run.plan, crashes);
	TRACE("%u data cores, %zu MiB, %u clients, %u work queues, MTU %u, %u%% loss",
	      plan->data_cores, plan->memory_bytes / WH_MIB, plan->clients, plan->work_queues,
	      plan->mtu, plan->loss);
	if (plan->short_of_memory)
		TRACE("%s disk, at most %zu bytes queued and %u publishes a second",
		      plan->short_of_disk ? "a short" : "an ample", plan->queued_bytes_max,
		      plan->rate_max);
	if (plan->has_store)
		TRACE("segments of %zu KiB, subqueues of %zu bytes, a fault at 1 request in %u",
		      plan->segment_bytes / WH_KIB, plan->subqueue_bytes_max,
		      plan->requests_per_fault);
}

pid_t run_fork(void)
{
	pid_t child = fork();

	EXPECT(child >= 0, "the simulator cannot fork");
	if (child == 0)
		setrlimit(RLIMIT_CPU, &(struct rlimit){ CPU_SECONDS_MAX, CPU_SECONDS_MAX });
	return child;
}

bool run_passed(pid_t child)
{
	int status;

	EXPECT(waitpid(child, &status, 0) == child, "the simulator has lost a process");
	if (WIFSIGNALED(status))
		fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
	return status == 0;
}

void *allocate(size_t bytes)
{
	void *memory = calloc(1, bytes);

	EXPECT(memory != NULL, "the simulator is out of memory");
	return memory;
}

void *reallocate(void *memory, size_t bytes)
{
	void *moved = realloc(memory, bytes);

	EXPECT(moved != NULL, "the simulator is out of memory");
	return moved;
}

static void *map(size_t bytes, int sharing)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	EXPECT(memory != MAP_FAILED, "the simulator is out of address space");
	return memory;
}

void *reserve(size_t bytes)
{
	return map(bytes, MAP_PRIVATE);
}

void *reserve_shared(size_t bytes)
{
	return map(bytes, MAP_SHARED);
}

WH_PRINTF(1, 0) static void print_list(const char *format, va_list arguments)
{
	fprintf(stderr, "%11.6f  ", (double)run.now_us / WH_SECOND_US);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
}

void print_line(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_list(format, arguments);
	va_end(arguments);
}

void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_list(format, arguments);
	va_end(arguments);
	_exit(EXIT_FAILURE);
}
