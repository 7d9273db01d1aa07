/* Kernel sockets whose peer is idle, unreachable or slow. The broker's clock is simulated but the
 * kernel's is real, so a test first waits until the kernel has retransmitted. */
#include <criterion/criterion.h>
#include <linux/filter.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "drivers/host/host.h"
#include "drivers/socket/sockets.h"

#define HEAP_BYTES (64 * WH_MIB)
#define MORE_THAN_A_WINDOW (64 * WH_KIB)

static struct wh_heap heap;
static struct wh_wheel wheel;
static struct wh_sockets *sockets;
static struct wh_transport *transport;
static uint64_t now_us;
static int ours, theirs;
static bool is_broken;

static bool on_opened(void *context, struct wh_transport *opened)
{
	(void)context;
	transport = opened;
	return true;
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	(void)owner;
	is_broken = how == WH_TRANSPORT_BROKEN;
}

static void connect_pair(void)
{
	union wh_socket_address address;
	socklen_t bytes = sizeof(address);
	int listener, small = 4 * WH_KIB;

	wh_heap_init(&heap, wh_host_reserve(HEAP_BYTES), HEAP_BYTES);
	wh_wheel_init(&wheel, now_us);
	sockets = wh_sockets_create(&heap, &wheel, NULL);
	cr_assert_null(wh_socket_resolve("127.0.0.1", 0, &address));
	cr_assert_eq(wh_socket_listen(&address, &listener, 1), 0);
	cr_assert_eq(getsockname(listener, &address.any, &bytes), 0);
	wh_sockets_serve(sockets, listener,
			 &(struct wh_transport_handler){ .opened = on_opened, .ended = on_ended },
			 NULL);
	theirs = socket(AF_INET, SOCK_STREAM, 0);
	setsockopt(theirs, SOL_SOCKET, SO_RCVBUF, &small, sizeof(small));
	cr_assert_eq(connect(theirs, &address.any, bytes), 0);

	/* The socket that is accepted gets the lowest free descriptor. */
	ours = dup(theirs);
	close(ours);
	while (transport == NULL)
		wh_sockets_receive(sockets, now_us);
}

static void close_pair(void)
{
	wh_sockets_destroy(sockets);
	close(theirs);
}

TestSuite(liveness, .init = connect_pair, .fini = close_pair);

static int option(int level, int name)
{
	int value;

	cr_assert_eq(getsockopt(ours, level, name, &value, &(socklen_t){ sizeof(value) }), 0);
	return value;
}

static void send_bytes(size_t count)
{
	static const uint8_t zeroes[MORE_THAN_A_WINDOW];

	wh_sendq_write(&transport->out, wh_bytes_of(zeroes, count));
	transport->ops->flush(transport);
	wh_sockets_transmit(sockets, now_us);
}

static void drop_peer_input(void)
{
	struct sock_fprog drop_all = { 1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0) };

	cr_assert_eq(setsockopt(theirs, SOL_SOCKET, SO_ATTACH_FILTER, &drop_all, sizeof(drop_all)),
		     0);
}

static struct tcp_info kernel_state(void)
{
	struct tcp_info info = { 0 };

	/* This pause only keeps the callers' wait loops from spinning. */
	poll(NULL, 0, 5);
	cr_assert_eq(getsockopt(ours, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }),
		     0);
	return info;
}

static void pass_seconds(unsigned count)
{
	while (count-- > 0) {
		now_us += WH_SECOND_US;
		wh_wheel_run(&wheel, now_us);
	}
}

static void expect_reset_within_two_minutes(void)
{
	pass_seconds(100);
	cr_assert_not(is_broken);
	pass_seconds(20);
	cr_assert(is_broken);
}

Test(liveness, an_idle_connection_is_left_to_the_keep_alives)
{
	cr_assert_eq(option(SOL_SOCKET, SO_KEEPALIVE), 1);
	cr_assert_eq(option(IPPROTO_TCP, TCP_KEEPIDLE), 300);
	cr_assert_eq(option(IPPROTO_TCP, TCP_KEEPINTVL), 10);
	cr_assert_eq(option(IPPROTO_TCP, TCP_KEEPCNT), 6);
	send_bytes(1);
	while (kernel_state().tcpi_unacked > 0)
		continue;
	pass_seconds(1000);
	cr_assert_not(is_broken);
	cr_assert_eq(wh_wheel_next_us(&wheel), WH_NEVER);
}

Test(liveness, a_peer_that_acknowledges_nothing_is_given_up)
{
	drop_peer_input();
	send_bytes(1);
	while (kernel_state().tcpi_retransmits < 3)
		continue;
	expect_reset_within_two_minutes();
}

Test(liveness, a_peer_that_vanishes_behind_a_zero_window_is_given_up)
{
	struct tcp_info info;

	send_bytes(MORE_THAN_A_WINDOW);
	while (kernel_state().tcpi_snd_wnd > 0)
		continue;
	drop_peer_input();
	do
		info = kernel_state();
	while (info.tcpi_probes + info.tcpi_retransmits < 3);
	expect_reset_within_two_minutes();
}

Test(liveness, a_peer_that_reads_nothing_but_answers_is_kept)
{
	send_bytes(MORE_THAN_A_WINDOW);
	while (kernel_state().tcpi_backoff < 3)
		continue;
	pass_seconds(10000);
	cr_assert_not(is_broken);
}
