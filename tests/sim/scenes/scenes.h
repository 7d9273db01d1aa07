/* A scene is a script with one right outcome under any schedule. Scenes play one after another,
 * amid the crowd, on queues and exchanges of their own, which they delete. Queues that are declared
 * in a row tend to land on different shards. */
#pragma once

#include "tests/sim/peer.h"

void scene_ack_timeout(void);
void scene_churn(void);
void scene_consumer_priorities(void);
void scene_dead_letters(void);
void scene_priorities(void);
void scene_queue_expiry(void);
void scene_replies(void);
void scene_routing(void);
void scene_syn_flood(void);
void scene_takeover(void);
void scene_transactions(void);
