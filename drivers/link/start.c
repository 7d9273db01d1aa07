/* Sets up the port, the rings and the thread of the links, and takes them down again. */
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "drivers/link/private.h"

#define RING_MEMORY_BYTES (WH_LINKS_MAX * (WH_LINK_OUTPUT_BYTES + WH_LINK_INPUT_BYTES))

/* Returns the socket, or -errno. */
static int listen_at(const union wh_link_sockaddr *address)
{
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    bind(fd, &address->any, sizeof(*address)) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;

	int error = errno;

	close(fd);
	return -error;
}

/* Listens at the first of the host's addresses that this machine has. Returns why not, or NULL. */
static const char *open_port(struct wh_link_driver *driver, const char *address)
{
	struct wh_link_addresses found;

	wh_link_resolve(address, &found);
	if (found.count == 0)
		return found.error;
	for (unsigned at = 0; at < found.count; at++) {
		driver->listener = listen_at(&found.all[at]);
		if (driver->listener != -EADDRNOTAVAIL && driver->listener != -EAFNOSUPPORT)
			break;
	}
	return driver->listener < 0 ? strerror(-driver->listener) : NULL;
}

static void lay_out_links(struct wh_link_driver *driver)
{
	uint8_t *inputs = driver->ring_memory + WH_LINKS_MAX * WH_LINK_OUTPUT_BYTES;

	for (unsigned at = 0; at < WH_LINKS_MAX; at++) {
		struct wh_link *link = &driver->all[at];

		link->driver = driver;
		link->bit = wh_bit(at);
		link->output.memory = driver->ring_memory + at * WH_LINK_OUTPUT_BYTES;
		link->output.bytes = WH_LINK_OUTPUT_BYTES;
		link->input.memory = inputs + at * WH_LINK_INPUT_BYTES;
		link->input.bytes = WH_LINK_INPUT_BYTES;
	}
}

static bool watch(struct wh_link_driver *driver, int fd, uint32_t name)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.u32 = name };

	return epoll_ctl(driver->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

/* Returns 0 or an errno. */
static int start_thread(struct wh_link_driver *driver, const cpu_set_t *cpus)
{

	driver->ring_memory = wh_host_reserve(RING_MEMORY_BYTES);
	if (driver->ring_memory == NULL)
		return ENOMEM;
	lay_out_links(driver);
	driver->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (driver->epoll_fd < 0 || wh_doorbell_open(&driver->doorbell) != 0 ||
	    !watch(driver, driver->listener, WH_LINK_EVENT_LISTENER) ||
	    !watch(driver, driver->doorbell.fd, WH_LINK_EVENT_DOORBELL))
		return errno;
	return wh_host_start_thread(&driver->thread, cpus, wh_link_thread, driver);
}

static void release(struct wh_link_driver *driver)
{
	if (driver->listener >= 0)
		close(driver->listener);
	if (driver->epoll_fd >= 0)
		close(driver->epoll_fd);
	if (driver->doorbell.fd >= 0)
		wh_doorbell_close(&driver->doorbell);
	wh_link_tls_destroy(driver->tls);
	wh_host_release(driver->ring_memory, RING_MEMORY_BYTES);
	wh_host_release(driver, sizeof(*driver));
}

static bool set_up(struct wh_link_driver *driver, const struct wh_links_settings *settings,
		   char *error, size_t error_bytes)
{
	driver->tls = wh_link_tls_create(settings->secret_file, error, error_bytes);
	if (driver->tls == NULL)
		return false;

	const char *why = open_port(driver, settings->listen);

	if (why != NULL) {
		snprintf(error, error_bytes, "cannot listen for other nodes on %s: %s",
			 settings->listen, why);
		return false;
	}

	int failure = start_thread(driver, settings->cpus);

	if (failure != 0)
		snprintf(error, error_bytes, "cannot start wh-repl: %s", strerror(failure));
	return failure == 0;
}

struct wh_links *wh_links_start(const struct wh_links_settings *settings, char *error,
				size_t error_bytes)
{
	struct wh_link_driver *driver = wh_host_reserve(sizeof(*driver));

	if (driver == NULL) {
		snprintf(error, error_bytes, "cannot start wh-repl: %s", strerror(ENOMEM));
		return NULL;
	}
	driver->links.ops = &wh_link_driver_ops;
	driver->core_doorbell = settings->doorbell;
	driver->log = settings->log;
	driver->listener = driver->epoll_fd = driver->doorbell.fd = -1;
	if (set_up(driver, settings, error, error_bytes))
		return &driver->links;
	release(driver);
	return NULL;
}

void wh_links_stop(struct wh_links *links)
{
	struct wh_link_driver *driver = WH_CONTAINER_OF(links, struct wh_link_driver, links);

	/* Release: pairs with is_stopping, so that the last bytes sent still leave. */
	atomic_store_explicit(&driver->is_stopping, true, memory_order_release);
	wh_doorbell_ring(&driver->doorbell);
	pthread_join(driver->thread, NULL);
	release(driver);
}
