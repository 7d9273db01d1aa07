/* Nodes with real links over loopback. */
#include "tests/unit/link/fixture.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drivers/host/host.h"

#define PATIENCE_US (60 * WH_SECOND_US)

struct node *a, *b;
static struct node nodes[16], *started[16];
static unsigned node_count, started_count;
static struct wh_doorbell doorbell = { .fd = -1 };

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[16 * WH_KIB];
static unsigned log_lines;

static void on_log(struct wh_bytes line)
{
	pthread_mutex_lock(&log_lock);

	size_t size = strlen(log_text);

	snprintf(log_text + size, sizeof(log_text) - size, "%.*s\n", WH_BYTES_ARGS(line));
	log_lines++;
	pthread_mutex_unlock(&log_lock);
}

unsigned log_line_count(void)
{
	pthread_mutex_lock(&log_lock);

	unsigned count = log_lines;

	pthread_mutex_unlock(&log_lock);
	return count;
}

void await_log(const char *text)
{
	for (uint64_t end_us = wh_host_now_us() + PATIENCE_US;; usleep(1000)) {
		pthread_mutex_lock(&log_lock);

		bool is_there = strstr(log_text, text) != NULL;

		pthread_mutex_unlock(&log_lock);
		if (is_there)
			return;
		cr_assert_lt(wh_host_now_us(), end_us, "no '%s' in the log:\n%s", text, log_text);
	}
}

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
}

int bound_socket(uint16_t *port)
{
	struct sockaddr_in address = loopback(0);
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	cr_assert_eq(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) });
	*port = ntohs(address.sin_port);
	return fd;
}

int connected_socket(uint16_t port)
{
	struct sockaddr_in address = loopback(port);
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	cr_assert_eq(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

bool node_try_start(struct node *node, const char *host, struct wh_bytes secret)
{
	int file = memfd_create("secret", 0), reserved = bound_socket(&node->port);
	char path[32];
	struct wh_links_settings settings = { node->address, path, NULL, &doorbell, on_log };

	if (doorbell.fd < 0)
		cr_assert_eq(wh_doorbell_open(&doorbell), 0);
	cr_assert_eq(write(file, secret.data, secret.size), (ssize_t)secret.size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	snprintf(node->address, sizeof(node->address), "%s:%u", host, node->port);
	/* The node may share the port from now on, but the kernel gives it to no other test. */
	setsockopt(reserved, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	node->links = wh_links_start(&settings, node->error, sizeof(node->error));
	close(reserved);
	close(file);
	if (node->links == NULL)
		return false;
	node->ops = node->links->ops;
	started[started_count++] = node;
	return true;
}

struct node *node_start(struct wh_bytes secret)
{
	struct node *node = &nodes[node_count++];

	cr_assert(node_try_start(node, "127.0.0.1", secret), "%s", node->error);
	return node;
}

void node_stop(struct node *node)
{
	if (node->links != NULL)
		wh_links_stop(node->links);
	node->links = NULL;
}

void start_two_nodes(void)
{
	a = node_start(wh_text(SECRET));
	b = node_start(wh_text(SECRET));
}

void stop_nodes(void)
{
	for (unsigned at = 0; at < started_count; at++)
		node_stop(started[at]);
}

void await_news(void)
{
	uint64_t end_us = wh_host_now_us() + PATIENCE_US;
	bool has_news = false;

	wh_doorbell_arm(&doorbell);
	for (unsigned at = 0; at < started_count; at++) {
		if (started[at]->links != NULL) {
			started[at]->ops->flush(started[at]->links);
			has_news |= wh_links_need_poll(started[at]->links);
		}
	}
	wh_doorbell_wait(&doorbell, NULL, 0, has_news ? 0 : PATIENCE_US);
	if (wh_host_now_us() >= end_us - WH_SECOND_US)
		cr_assert_fail("the doorbell never rang");
	for (unsigned at = 0; at < started_count; at++) {
		if (started[at]->links != NULL)
			started[at]->ops->poll(started[at]->links);
	}
}

struct wh_link *dial(struct node *node, const char *address)
{
	struct wh_link *link = node->ops->connect(node->links, address);

	cr_assert_not_null(link);
	node->ops->flush(node->links);
	return link;
}

struct wh_link *dial_port(struct node *node, uint16_t port)
{
	char address[32];

	snprintf(address, sizeof(address), "127.0.0.1:%u", port);
	return dial(node, address);
}

struct wh_link *await_accept(struct node *node)
{
	struct wh_link *link;

	while ((link = node->ops->accept(node->links)) == NULL)
		await_news();
	return link;
}

void await_open(struct wh_link *link)
{
	while (a->ops->state(link) == WH_LINK_CONNECTING)
		await_news();
	cr_assert_eq(a->ops->state(link), WH_LINK_OPEN, "%s", a->ops->error(link));
}

void await_end(struct wh_link *link, enum wh_link_state state, const char *error)
{
	while (a->ops->state(link) == WH_LINK_CONNECTING || a->ops->state(link) == WH_LINK_OPEN)
		await_news();
	cr_assert_eq(a->ops->state(link), state, "%s", a->ops->error(link));
	cr_assert_not_null(strstr(a->ops->error(link), error), "%s", a->ops->error(link));
	cr_assert_eq(a->ops->room(link), 0);
}

void await_text(struct wh_link *link, const char *text)
{
	char got[64] = "";

	for (size_t size = 0;; await_news()) {
		size += a->ops->receive(link, got + size, strlen(text) - size);
		if (size == strlen(text))
			break;
		cr_assert_eq(a->ops->state(link), WH_LINK_OPEN, "%s", a->ops->error(link));
	}
	cr_assert_str_eq(got, text);
}
