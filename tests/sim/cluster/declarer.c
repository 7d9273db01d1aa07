/* The client that declares and deletes durable queues and exchanges, and looks whether they are as
 * their last answer left them. No name is used twice, so a request without an answer harms none. */
#include <stdio.h>

#include "tests/sim/cluster/client.h"

#define THINGS_MAX 8

static enum state {
	UNKNOWN,
	PRESENT,
	ABSENT
} things[THINGS_MAX];

static uint64_t declared_epochs[THINGS_MAX];
static unsigned thing_count, verified_count;

/* The request that awaits its answer. */
static struct request {
	enum {
		NONE,
		DECLARE,
		DELETE,
		VERIFY
	} action;
	unsigned thing;
	bool is_final;
} request;

void declarer_reset(void)
{
	thing_count = verified_count = 0;
	request.action = NONE;
}

static void send_request(struct client *client)
{
	bool is_queue = request.thing % 2 == 0;
	char name[16];

	snprintf(name, sizeof(name), "thing-%u", request.thing);
	TRACE("declarer: action %d for %s", request.action, name);

	struct wh_method method = { is_queue ? WH_QUEUE_DECLARE : WH_EXCHANGE_DECLARE,
				    .queue = wh_text(name),
				    .exchange = wh_text(name),
				    .type = wh_text("direct"),
				    .durable = true,
				    .passive = request.action == VERIFY };

	if (request.action == DELETE)
		method.id = is_queue ? WH_QUEUE_DELETE : WH_EXCHANGE_DELETE;
	if (request.action != VERIFY)
		things[request.thing] = UNKNOWN;
	client_send(client, method);
}

void declarer_act(struct client *client, bool is_finishing)
{
	if (request.action != NONE)
		return;
	if (is_finishing) {
		client->has_finished = verified_count == thing_count;
		request = (struct request){ client->has_finished ? NONE : VERIFY, verified_count,
					    true };
	} else if (thing_count == 0 || (thing_count < THINGS_MAX && chance(40))) {
		request = (struct request){ DECLARE, thing_count++ };
	} else {
		request = (struct request){ VERIFY, draw(thing_count) };
		if (things[request.thing] == PRESENT && chance(40))
			request.action = DELETE;
	}
	if (request.action != NONE)
		send_request(client);
}

void declarer_on_answer(const struct client *client, const struct wh_method *answer)
{
	enum state *state = &things[request.thing];
	bool is_ok = answer->id != WH_CHANNEL_CLOSE;

	if (request.action == DECLARE && is_ok) {
		*state = PRESENT;
		declared_epochs[request.thing] = node_epoch(client->conn.node);
	} else if (request.action == DELETE && is_ok) {
		/* A replaced primary that never heard of the thing has nothing to commit. */
		if (node_epoch(client->conn.node) >= declared_epochs[request.thing])
			*state = ABSENT;
	} else if (request.action == VERIFY && !client_is_misled(client)) {
		UPHOLD(*state != (is_ok ? ABSENT : PRESENT), "thing-%u %s", request.thing,
		       is_ok ? "was deleted, and is back" : "was declared, and is gone");
		reach(PATH_DEFINITION);
		verified_count += request.is_final;
	}
	request.action = NONE;
}

void declarer_on_closed(void)
{
	request.action = NONE;
}
