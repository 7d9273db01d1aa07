/* Churners race to declare, bind, unbind and delete the same few queues and exchanges, behind an
 * exchange that is being published to. Its one steady queue must get every message once. */
#include "dataplane/amqp/reply.h"
#include "tests/sim/scenarios/scenarios.h"

#define STEADY "steady"
#define CHURNERS 3
#define NAMES 3

/* For queues and for exchanges. The last exchange is auto-delete. */
static const char *const names[NAMES] = { "churn-0", "churn-1", "churn-2" };

static struct wh_method draw_method(void)
{
	static const char *const types[NAMES] = { "direct", "topic", "fanout" };
	size_t at = draw(NAMES);
	struct wh_method method = { .queue = wh_text(names[at]),
				    .exchange = wh_text(names[at]),
				    .destination = wh_text(names[at]) };

	method.id =
		PICK(WH_QUEUE_DECLARE, WH_QUEUE_DECLARE, WH_EXCHANGE_DECLARE, WH_EXCHANGE_DECLARE,
		     WH_QUEUE_BIND, WH_QUEUE_BIND, WH_EXCHANGE_BIND, WH_EXCHANGE_BIND,
		     WH_QUEUE_UNBIND, WH_EXCHANGE_UNBIND, WH_QUEUE_DELETE, WH_EXCHANGE_DELETE);
	if (method.id == WH_EXCHANGE_DECLARE) {
		method.type = wh_text(types[at]);
		method.auto_delete = at == NAMES - 1;
	} else if (method.id != WH_EXCHANGE_DELETE) {
		method.exchange = wh_text(chance(50) ? STEADY : names[draw(NAMES)]);
	}
	return method;
}

static void churn(struct peer *churner)
{
	if (churner->closed_with != 0) {
		EXPECT(churner->closed_with == WH_NOT_FOUND, "a churner was closed with %u",
		       churner->closed_with);
		peer_reopen(churner);
	}
	if (chance(15))
		peer_publish(churner, (struct outgoing){ message_draw_id(), names[draw(NAMES)] });
	else
		peer_request(churner, draw_method());
}

void scenario_churn(void)
{
	struct peer *publisher = peer_connect(), *churners[CHURNERS];
	struct ids ids = { 0 };

	peer_call(publisher, METHOD_OF(WH_CONFIRM_SELECT));
	peer_call(publisher, METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(STEADY),
				       .type = wh_text("fanout")));
	peer_declare(publisher, STEADY, NULL);
	peer_call(publisher,
		  METHOD_OF(WH_QUEUE_BIND, .queue = wh_text(STEADY), .exchange = wh_text(STEADY)));
	for (size_t at = 0; at < CHURNERS; at++) {
		churners[at] = peer_connect();
		churners[at]->may_be_closed = true;
	}
	for (uint64_t left = 20 + draw(200); left > 0; left--) {
		if (chance(70))
			churn(churners[draw(CHURNERS)]);
		else
			ids_add(&ids, peer_publish(publisher,
						   (struct outgoing){ message_draw_id(), STEADY }));
	}
	for (size_t at = 0; at < CHURNERS; at++)
		peer_close(churners[at]);
	peer_await_confirms(publisher);
	for (size_t at = 0; at < ids.count; at++)
		EXPECT(publisher->confirms[at] == WH_BASIC_ACK, "publish %zu was nacked", at + 1);
	peer_finish_queue(publisher, STEADY, &ids, 0);
	for (size_t at = 0; at < NAMES; at++) {
		peer_request(publisher, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(names[at])));
		peer_request(publisher,
			     METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(names[at])));
	}
	peer_call(publisher, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(STEADY)));
	peer_close(publisher);
}
