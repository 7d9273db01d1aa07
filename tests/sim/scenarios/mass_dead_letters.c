/* One nack sends more dead letters to many queues than a small budget or disk has room for. They
 * must wait within the limits, and all arrive as those queues are emptied. */
#include <stdio.h>

#include "tests/sim/scenarios/scenarios.h"

#define EXCHANGE "mass-dlx"
#define QUEUE "mass-source"
#define TARGETS_MAX 150
#define BODY_BYTES 16

static const char *target_name(size_t index)
{
	static char name[32];

	snprintf(name, sizeof(name), "mass-dlq-%zu", index);
	return name;
}

static void declare(struct peer *peer, size_t targets)
{
	struct arguments arguments = { 0 };

	peer_call(peer, METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(EXCHANGE),
				  .type = wh_text("fanout")));
	for (size_t at = 0; at < targets; at++) {
		peer_declare(peer, target_name(at), NULL);
		peer_call(peer, METHOD_OF(WH_QUEUE_BIND, .queue = wh_text(target_name(at)),
					  .exchange = wh_text(EXCHANGE)));
	}
	arguments_add_text(&arguments, "x-dead-letter-exchange", EXCHANGE);
	peer_declare(peer, QUEUE, &arguments);
}

static size_t purge_all(struct peer *peer, size_t targets)
{
	size_t count = 0;

	for (size_t at = 0; at < targets; at++)
		count += peer_call(peer,
				   METHOD_OF(WH_QUEUE_PURGE, .queue = wh_text(target_name(at))))
				 .message_count;
	return count;
}

void scenario_mass_dead_letters(void)
{
	struct peer *peer = peer_connect();
	size_t targets = run.plan.short_of_memory ? TARGETS_MAX : 2 + draw(30);
	size_t count = MESSAGES_MAX / 2 + draw(MESSAGES_MAX / 2), purged = 0;
	uint64_t last_tag = 0;

	declare(peer, targets);
	for (size_t left = count; left > 0; left--)
		peer_publish(peer, (struct outgoing){ message_new_id(BODY_BYTES), .key = QUEUE,
						      .persistent = run.plan.durable });
	peer_consume(peer, QUEUE, false, NULL);
	for (size_t left = count; left > 0; left--)
		last_tag = peer_take(peer).tag;
	peer_cancel(peer, QUEUE);
	peer_send(peer, METHOD_OF(WH_BASIC_NACK, .delivery_tag = last_tag, .multiple = true));
	for (uint64_t pause_us = 50 * WH_MILLISECOND_US; purged < count * targets;) {
		size_t more;

		sim_sleep(pause_us);
		more = purge_all(peer, targets);
		purged += more;
		pause_us = more > 0 ? pause_us : 2 * pause_us;
	}
	for (size_t at = 0; at < targets; at++)
		purged += peer_call(peer,
				    METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(target_name(at))))
				  .message_count;
	EXPECT(purged == count * targets, "%zu dead letters came instead of %zu", purged,
	       count * targets);
	peer_call(peer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(QUEUE)));
	peer_call(peer, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(EXCHANGE)));
	peer_close(peer);
}
