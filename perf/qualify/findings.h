/* What the rounds have found, and which round comes next. It lies in memory that the processes
 * share, so it outlives a round that crashes. Owner: the running round's main thread, and between
 * rounds the first process. */
#pragma once

#include "drivers/dpdk/inspect.h"
#include "perf/qualify/protocol.h"
#include "perf/qualify/qualify.h"

#define WH_FINDING_BYTES 1024
#define WH_COUNTERS_MAX 128
#define WH_COUNTER_NAME_BYTES 40

enum wh_offload {
	WH_OFFLOAD_RSS,
	WH_OFFLOAD_RX_CHECKSUM,
	WH_OFFLOAD_TX_CHECKSUM,
	WH_OFFLOAD_TSO,
	WH_OFFLOAD_ZERO_COPY,
	WH_OFFLOAD_COUNT,
};

#define WH_ALL_OFFLOADS wh_low_bits(WH_OFFLOAD_COUNT)
#define WH_ROUNDS_MAX (2 + WH_OFFLOAD_COUNT)

/* Constant. */
struct wh_offload_switch {
	const char *name, *option;
	size_t offset; /* of the option's bool in struct wh_dpdk_config */
};

extern const struct wh_offload_switch wh_offload_switches[WH_OFFLOAD_COUNT];

/* In a tally, the peer answers once on every connection. */
enum wh_step {
	WH_STEP_START,
	WH_STEP_LINK,
	WH_STEP_MEET,
	WH_STEP_FIRST_TALLY, /* its frames show which queue each connection has */
	WH_STEP_SEGMENT,     /* finds the MSS */
	WH_STEP_SIZES,
	WH_STEP_LIGHT_TALLY,
	WH_STEP_ROUND_TRIPS,
	WH_STEP_SEND,
	WH_STEP_RECEIVE,
	WH_STEP_FULL_TALLY,
	WH_STEP_FAREWELL,
	WH_STEP_STOP,
	WH_STEP_COUNT,
};

/* What the data cores did in one step. */
struct wh_step_totals {
	uint64_t connections, exchanges;
	uint64_t sent_bytes, received_bytes;       /* of bodies */
	uint64_t sent_segments, received_segments; /* that those need, without any loss */
	uint64_t peer_retransmissions;             /* since the round began */
	uint32_t peer_bad_checksums;               /* likewise, or WH_QUALIFY_UNKNOWN */
	uint32_t mss;                              /* 0 if it is not known */
	bool is_ipv6;
};

struct wh_step_record {
	struct wh_step_totals totals;
	double seconds;
	uint64_t counters[WH_COUNTERS_MAX]; /* at its end */
};

struct wh_round {
	uint64_t turned_off, in_use; /* masks of offloads */
	/* The first process reads this while the round runs, to see that it moves. Relaxed. */
	_Atomic enum wh_step step;
	enum wh_step failed_step; /* WH_STEP_COUNT if none has failed */
	enum wh_step last_recorded;
	bool was_interrupted;
	char failure[WH_FINDING_BYTES], log[WH_FINDING_BYTES];

	char description[WH_FINDING_BYTES], peer[WH_QUALIFY_TEXT_BYTES];
	struct wh_dpdk_facts facts;
	bool counts_by_queue;
	uint64_t frames_by_queue[WH_DPDK_CORES_MAX], connections_by_core[WH_DPDK_CORES_MAX];
	unsigned counter_count;
	char counter_names[WH_COUNTERS_MAX][WH_COUNTER_NAME_BYTES];
	struct wh_step_record steps[WH_STEP_COUNT];
};

struct wh_findings {
	const struct wh_qualify_options *options;
	atomic_bool is_interrupted; /* by a signal to any of the processes; relaxed */
	unsigned round_count;
	struct wh_round rounds[WH_ROUNDS_MAX];
};

static inline bool wh_round_got_past(const struct wh_round *round, enum wh_step step)
{
	return round->failed_step > step;
}

/* A counter of wh_dpdk_stats_report at the end of a step, or when the round ended if sooner. */
uint64_t wh_round_counter(const struct wh_round *round, enum wh_step step, const char *name);

/* Returns whether another round follows, and sets the offloads that it turns off. */
bool wh_findings_next_round(const struct wh_findings *findings, uint64_t *turned_off);

/* Adds to a text, as far as there is room. */
void wh_finding_append(char text[WH_FINDING_BYTES], const char *format, ...) WH_PRINTF(2, 3);

/* round.c: plays the last of the rounds, in a new process. */
void wh_round_play(struct wh_findings *findings);

/* report.c */
void wh_findings_print(const struct wh_findings *findings, char *const *argv);
