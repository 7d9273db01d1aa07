/* Direct reply-to: each requester gets its own replies, in order. Replies to a requester that has
 * gone reach nobody. */
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "requests"
#define REPLY_TO "amq.rabbitmq.reply-to"
#define REQUESTERS 2

static void round_trip(struct peer *server, struct peer *requester, bool leaves)
{
	struct ids requests = { 0 }, replies = { 0 };

	for (uint64_t left = 1 + draw(10); left > 0; left--)
		ids_add(&requests,
			peer_publish(requester, (struct outgoing){ message_draw_id(), .key = QUEUE,
								   .reply_to = REPLY_TO }));
	for (size_t at = 0, last = draw(requests.count); at < requests.count; at++) {
		struct incoming request = peer_expect(server, requests.at[at]);

		if (leaves && at == last) {
			peer_sync(requester);
			(chance(50) ? peer_reset : peer_close)(requester);
		}
		ids_add(&replies,
			peer_publish(server, (struct outgoing){ message_draw_id(),
								.key = request.reply_to }));
	}
	if (leaves)
		return;
	for (size_t at = 0; at < replies.count; at++)
		peer_expect(requester, replies.at[at]);
	peer_expect_nothing(requester);
}

void scenario_replies(void)
{
	struct peer *server = peer_connect(), *requesters[REQUESTERS];

	peer_declare(server, QUEUE, NULL);
	peer_consume(server, QUEUE, true, NULL);
	for (size_t at = 0; at < REQUESTERS; at++) {
		requesters[at] = peer_connect();
		peer_consume(requesters[at], REPLY_TO, true, NULL);
	}
	for (uint64_t left = draw(6); left > 0; left--)
		round_trip(server, requesters[draw(REQUESTERS)], false);
	for (size_t at = 0; at < REQUESTERS; at++) {
		round_trip(server, requesters[at], false);
		round_trip(server, requesters[at], true);
	}
	peer_cancel(server, QUEUE);
	peer_finish_queue(server, QUEUE, &(struct ids){ 0 }, 0);
	peer_close(server);
}
