#include "tests/unit/route/fixture.h"

#define VHOST ((wh_id)1)

struct wh_routes routes;

static wh_id last_id;

static const void *msg_of(struct wh_bytes body, struct wh_bytes key, struct wh_bytes arguments)
{
	static _Alignas(WH_MSG_ALIGNMENT) struct {
		struct wh_msg head;
		uint8_t body[4 * WH_KIB];
	} msg;

	msg.head.body_bytes =
		(uint32_t)(wh_copy(wh_copy(wh_copy(msg.body, body), key), arguments) - msg.body);
	return msg.body;
}

#define MSG(body, key, arguments) msg_of(wh_bytes_of(&(body), sizeof(body)), key, arguments)

void open_routes(enum wh_exchange_type type)
{
	struct wh_msg_route vhost = { VHOST };
	struct wh_msg_exchange exchange = {
		EXCHANGE, VHOST, .args = { .type = type, .hashed_property = WH_NO_PROPERTY }
	};

	last_id = EXCHANGE;
	wh_routes_init(&routes, fresh_heap(), draw(UINT64_MAX));
	wh_routes_add_vhost(&routes, MSG(vhost, wh_text("/"), wh_text("")));
	wh_routes_add_exchange(&routes, MSG(exchange, wh_text("tested"), wh_text("")));
}

void close_routes(void)
{
	unroute(EXCHANGE);
	unroute(VHOST);
	cr_assert_eq(routes.heap->used_bytes, 0);
}

wh_id add_queue(void)
{
	struct wh_msg_route queue = { ++last_id, VHOST, .is_hidden = true };

	wh_routes_add_queue(&routes, MSG(queue, wh_text(""), wh_text("")));
	return queue.id;
}

wh_id add_binding(wh_id queue, const char *key, struct wh_bytes arguments, uint32_t weight)
{
	struct wh_msg_bind binding = { ++last_id, EXCHANGE, queue, weight, (uint8_t)strlen(key) };

	wh_routes_bind(&routes, MSG(binding, wh_text(key), arguments));
	return binding.id;
}

void unroute(wh_id id)
{
	wh_routes_remove(&routes, &(struct wh_msg_route){ id });
}

uint64_t match(const char *key, struct wh_bytes headers)
{
	static uint8_t buffer[128 * WH_KIB];
	struct wh_writer writer = wh_writer_of(buffer, sizeof(buffer));
	struct wh_properties properties;
	uint64_t before = routes.steps;

	wh_write_number(&writer, 0x2000, 2); /* the flag of the headers */
	wh_write_longstr(&writer, headers);
	CHECK(wh_properties_read(wh_written(&writer), &properties));
	wh_routes_match(&routes, wh_idmap_get(&routes.destinations, EXCHANGE), wh_text(key),
			&properties);
	return routes.steps - before;
}
