/* A scene is a script with one right outcome under any schedule. Scenes play one after another,
 * amid the crowd, on queues and exchanges of their own, which they delete. Queues that are declared
 * in a row tend to land on different shards. */
#pragma once

#include "tests/sim/peer.h"

#define BEYOND_THE_RUN_MS 1000000000

/* Declares a queue whose dead letters go to another, which is declared too. */
static inline void declare_with_grave(struct peer *peer, const char *queue, const char *grave,
				      struct arguments *arguments)
{
	arguments_add_text(arguments, "x-dead-letter-exchange", "");
	arguments_add_text(arguments, "x-dead-letter-routing-key", grave);
	peer_declare(peer, queue, arguments);
	peer_declare(peer, grave, NULL);
}

static inline void expect_death(const struct receipt *got, const char *queue, const char *reason)
{
	EXPECT(got->deaths == 1 && strcmp(got->death_reason, reason) == 0 &&
		       strcmp(got->death_queue, queue) == 0,
	       "letter %lx died %u times, last in '%s' as '%s'", got->id, got->deaths,
	       got->death_queue, got->death_reason);
}

/* For a queue that the peer consumes, and from which nothing more may come. */
static inline void finish_watched(struct peer *peer, const char *queue)
{
	peer_cancel(peer, queue);
	peer_finish_queue(peer, queue, &(struct ids){ 0 }, 0);
}

void scene_ack_timeout(void);
void scene_churn(void);
void scene_consumer_priorities(void);
void scene_dead_letters(void);
void scene_delays(void);
void scene_desertion(void);
void scene_expiry(void);
void scene_forwarding(void);
void scene_poison(void);
void scene_priorities(void);
void scene_queue_expiry(void);
void scene_replies(void);
void scene_retries(void);
void scene_routing(void);
void scene_stampede(void);
void scene_syn_flood(void);
void scene_takeover(void);
void scene_transactions(void);
