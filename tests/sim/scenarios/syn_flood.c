/* A client connects and works while forged SYNs keep the half-open tables full. The random clients
 * do too, and the run passes only if the flood leaves nothing behind. */
#include "tests/sim/link.h"
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "syn-flooded"
#define ATTEMPTS_MAX 10

static uint64_t accepted_without_cookie(void)
{
	return link_count(WH_NET_TCP_ACCEPTED) - link_count(WH_NET_TCP_COOKIES_ACCEPTED);
}

/* A SYN may overtake the flood, or find a slot that has just come free. */
static struct peer *connect_by_cookie(void)
{
	for (unsigned attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
		uint64_t before = accepted_without_cookie();
		struct peer *peer = peer_connect();

		if (accepted_without_cookie() == before)
			return peer;
		peer_close(peer);
	}
	fail("the flood never filled the half-open table");
}

void scenario_syn_flood(void)
{
	struct ids ids = { 0 };

	link_flood(true);

	struct peer *peer = connect_by_cookie();

	peer_declare(peer, QUEUE, NULL);
	peer_call(peer, METHOD_OF(WH_CONFIRM_SELECT));
	for (uint64_t left = 1 + draw(10); left > 0; left--)
		ids_add(&ids,
			peer_publish(peer, (struct outgoing){ message_draw_id(), .key = QUEUE }));
	peer_await_confirms(peer);
	peer_finish_queue(peer, QUEUE, &ids, 0);
	peer_close(peer);
	link_flood(false);
}
