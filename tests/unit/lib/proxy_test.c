/* The PROXY protocol, on transports that the tests play themselves. */
#include "dataplane/io/proxy.h"

#include "dataplane/io/proxy_header.h"
#include "tests/unit/lib/fixture.h"

#define LITERAL(text) wh_bytes_of(text, sizeof(text) - 1)
#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define TIMEOUT_US WH_SECOND_US

static struct wh_heap *heap;
static struct wh_wheel wheel;
static uint64_t now_us, unreported;
static const struct wh_transport_handler *proxy;
static unsigned opened, aborted, reports;
static char received[16];

static void on_abort(struct wh_transport *transport)
{
	(void)transport;
	aborted++;
}

static bool on_opened(void *context, struct wh_transport *transport)
{
	(void)context;
	transport->owner = received;
	opened++;
	return true;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	CHECK(strlen(owner) + bytes.size < sizeof(received));
	memcpy(strchr(owner, '\0'), bytes.data, bytes.size);
}

static void on_refused(void *context, const struct wh_endpoint *peer, const char *reason,
		       uint64_t count)
{
	(void)context, (void)peer, (void)reason;
	reports++;
	unreported += count;
}

static void set_up(void)
{
	static const struct wh_transport_handler next = { NULL, on_opened, on_received };

	heap = fresh_heap();
	wh_wheel_init(&wheel, now_us);
	proxy = wh_proxy_create(
		&(struct wh_proxy_config){ heap, &wheel, &now_us, TIMEOUT_US, NULL, on_refused },
		&next);
}

static void open_transport(struct wh_transport *transport)
{
	static const struct wh_transport_ops ops = { .abort = on_abort };

	*transport = (struct wh_transport){ &ops, .peer = { { 192, 0, 2, 2 } } };
	CHECK(proxy->opened(proxy->context, transport));
}

TestSuite(proxy, .init = set_up);

Test(proxy, a_header_may_arrive_in_pieces_of_any_size)
{
	static const char with_options[16 + 12 + 200 + 4] = {
		'\r', '\n', '\r', '\n', 0, '\r',      '\n',        'Q', 'U', 'I',
		'T',  '\n', 0x21, 0x11, 0, (char)212, 10,          0,   0,   1,
		10,   0,    0,    2,    1, 0,         [228] = 'A', 'M', 'Q', 'P'
	};
	struct wh_bytes inputs[] = { LITERAL("PROXY TCP4 10.0.0.1 10.0.0.2 256 5672\r\nAMQP"),
				     wh_bytes_of(with_options, sizeof(with_options)) };
	struct wh_transport transport;

	for (size_t at = 0; at < WH_COUNT_OF(inputs); at++) {
		for (size_t step = 1; step <= inputs[at].size; step++) {
			memset(received, 0, sizeof(received));
			open_transport(&transport);
			for (size_t sent = 0; sent < inputs[at].size; sent += step)
				wh_transport_handler_of(&transport, proxy)
					->received(
						transport.owner,
						wh_bytes_of(inputs[at].data + sent,
							    WH_MIN(step, inputs[at].size - sent)));

			struct wh_endpoint client = transport.peer;

			CHECK(strcmp(received, "AMQP") == 0 && transport.is_passed_on);
			CHECK(wh_get_be32(client.address) == 0x0a000001 && client.port == 256);
		}
	}
	cr_assert_eq(aborted, 0);
}

Test(proxy, malformed_headers_are_recognised)
{
	struct wh_bytes inputs[] = {
		LITERAL("PROXY \n"),
		LITERAL("PROXY \r\n"),
		LITERAL("PROXY TCP4 10.0.0.1 10.0.0.2 1 2\n"),
		LITERAL("PROXY TCP4 10.0.0.1 10.0.0.2 1\r\n"),
		LITERAL("PROXY TCP4 10.0.0.1 10.0.0.2 1 2 3\r\n"),
		LITERAL("PROXY TCP4 10.0.0.1 10.0.0.2 65536 2\r\n"),
		LITERAL("PROXY TCP4 10.0.0.1 10.0.0.2 -1 2\r\n"),
		LITERAL("PROXY TCP4 10.0.0.1 10.0.0.2 1 2\0\r\n"),
		LITERAL("PROXY TCP4 ::1 ::1 1 2\r\n"),
		LITERAL("PROXY UDP4 10.0.0.1 10.0.0.2 1 2\r\n"),
		LITERAL(V2 "\x11\x11\0\x0c"),
		LITERAL(V2 "\x22\x11\0\x0c"),
		LITERAL(V2 "\x21\x12\0\x0c"),
		LITERAL(V2 "\x21\x11\0\x0b"),
		LITERAL(V2 "\x21\x21\0\x23"),
	};
	char endless[WH_PROXY_PARSED_BYTES_MAX] = "PROXY UNKNOWN ";
	struct wh_proxy_header header;

	for (size_t at = 0; at < WH_COUNT_OF(inputs); at++)
		cr_assert_eq(wh_proxy_parse(inputs[at], &header), WH_PROXY_MALFORMED, "input %zu",
			     at);
	cr_assert_eq(wh_proxy_parse(wh_bytes_of(endless, sizeof(endless)), &header),
		     WH_PROXY_MALFORMED);
	cr_assert_eq(wh_proxy_parse(LITERAL("A"), &header), WH_PROXY_ABSENT);
}

Test(proxy, silent_connections_are_bounded_in_number_in_time_and_in_the_log)
{
	static struct wh_transport transports[WH_PROXY_WAITING_MAX + 3];
	size_t used_bytes = heap->used_bytes;

	for (size_t at = 0; at < WH_COUNT_OF(transports); at++)
		open_transport(&transports[at]);
	cr_assert(aborted == 3 && reports == 1);
	cr_assert(transports[2].owner == NULL && transports[3].owner != NULL);
	now_us += 2 * TIMEOUT_US;
	wh_wheel_run(&wheel, now_us);
	cr_assert(aborted == WH_COUNT_OF(transports) && opened == 0);
	cr_assert(reports == 2 && unreported == 2);
	cr_assert_eq(heap->used_bytes, used_bytes);
}
