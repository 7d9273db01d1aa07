#include "control/mgmt/http/http.h"

#include <errno.h>
#include <gnutls/abstract.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "control/mgmt/http/server.h"
#include "control/mgmt/memory.h"

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"
#define HEADER_BYTES_MAX (32 * WH_KIB)
#define EXPIRY_CHECK_MS 1000

enum event {
	START = 1,
	RELOAD = 2,
	STOP = 4
};

/* libmicrohttpd needs a certificate or this callback, but conn.c sets each connection's own. */
static int no_certificate(gnutls_session_t session __attribute__((unused)),
			  const gnutls_datum_t *authorities __attribute__((unused)),
			  int authority_count __attribute__((unused)),
			  const gnutls_pk_algorithm_t *algorithms __attribute__((unused)),
			  int algorithm_count __attribute__((unused)), gnutls_pcert_st **chain,
			  unsigned *chain_length, gnutls_privkey_t *key)
{
	*chain = NULL;
	*chain_length = 0;
	*key = NULL;
	return -1;
}

/* Returns the socket, or -errno. */
static int listen_on(const struct sockaddr_storage *address)
{
	int fd = socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;
	socklen_t size = address->ss_family == AF_INET6 ? sizeof(struct sockaddr_in6)
							: sizeof(struct sockaddr_in);

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
	    bind(fd, (const struct sockaddr *)address, size) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;

	int error = errno;

	close(fd);
	return -error;
}

static bool open_port(struct wh_http *http, enum wh_http_port_kind kind,
		      const struct wh_http_listener *listener, const char *option)
{
	struct wh_http_port *port = &http->ports[kind];
	struct MHD_OptionItem tls[] = {
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
		{ MHD_OPTION_HTTPS_CERT_CALLBACK, 0, no_certificate },
		{ MHD_OPTION_END },
	};
	bool is_secure = kind == WH_HTTP_SECURE;

	if (listener->text == NULL)
		return true;

	int fd = listen_on(&listener->address);

	if (fd < 0) {
		wh_mgmt_rpc_log(http->rpc, "cannot listen on %s (%s): %s", listener->text, option,
				strerror(-fd));
		return false;
	}
	*port = (struct wh_http_port){ .http = http, .kind = kind };
	/* clang-format off */
	port->daemon = MHD_start_daemon(
		MHD_USE_EPOLL | (is_secure ? MHD_USE_TLS : 0), 0, NULL, NULL,
		wh_http_on_request, port,
		MHD_OPTION_LISTEN_SOCKET, fd,
		MHD_OPTION_CONNECTION_LIMIT, (unsigned)http->settings->descriptors,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, HEADER_BYTES_MAX,
		MHD_OPTION_NOTIFY_CONNECTION, wh_http_on_connection, port,
		MHD_OPTION_URI_LOG_CALLBACK, wh_http_on_target, port,
		MHD_OPTION_NOTIFY_COMPLETED, wh_http_on_completed, port,
		MHD_OPTION_ARRAY, is_secure ? tls : &tls[WH_COUNT_OF(tls) - 1],
		MHD_OPTION_END);
	/* clang-format on */
	if (port->daemon == NULL)
		wh_mgmt_rpc_log(http->rpc, "libmicrohttpd cannot serve %s (%s)", listener->text,
				option);
	return port->daemon != NULL;
}

static bool read_certificate(struct wh_http *http)
{
	const struct wh_http_settings *settings = http->settings;
	const char *reason = NULL;
	struct wh_http_certificate *certificate = wh_http_certificate_read(settings, &reason);

	if (certificate == NULL) {
		wh_mgmt_rpc_log(http->rpc,
				"cannot use the certificate %s and the key %s for HTTPS: %s%s",
				settings->certificate_file, settings->key_file, reason,
				http->certificate != NULL ? " The old ones stay in use." : "");
		return false;
	}
	if (http->certificate != NULL)
		wh_mgmt_rpc_log(http->rpc, "reloaded the certificate %s for HTTPS",
				settings->certificate_file);
	wh_http_certificate_release(http->certificate);
	http->certificate = certificate;
	return true;
}

/* `port_count` is 0 until wh_http_start_serving has been called. */
static void wait_for_work(struct wh_http *http, size_t port_count)
{
	struct pollfd fds[1 + WH_HTTP_PORT_KINDS] = { { http->wake_fd, POLLIN } };
	int timeout_ms = http->conns != NULL ? EXPIRY_CHECK_MS : -1;
	size_t count = 1;
	eventfd_t wakeups;

	for (size_t kind = 0; kind < port_count; kind++) {
		struct MHD_Daemon *daemon = http->ports[kind].daemon;
		MHD_UNSIGNED_LONG_LONG due_ms;

		if (daemon == NULL)
			continue;
		fds[count++] = (struct pollfd){
			MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN
		};
		if (MHD_get_timeout(daemon, &due_ms) == MHD_YES && due_ms < (unsigned)timeout_ms)
			timeout_ms = (int)WH_MIN(due_ms, EXPIRY_CHECK_MS);
	}
	if (poll(fds, count, timeout_ms) > 0 && fds[0].revents != 0)
		eventfd_read(http->wake_fd, &wakeups);
}

static void *serve(void *argument)
{
	struct wh_http *http = argument;

	pthread_setname_np(pthread_self(), "wh-http");
	wh_mgmt_rpc_attach_thread(http->rpc);
	for (size_t port_count = 0;;) {
		wait_for_work(http, port_count);

		unsigned events = atomic_exchange_explicit(&http->events, 0, memory_order_acquire);

		if ((events & STOP) != 0)
			return NULL;
		if ((events & RELOAD) != 0 && http->certificate != NULL)
			read_certificate(http);
		if ((events & START) != 0)
			port_count = WH_HTTP_PORT_KINDS;
		for (size_t kind = 0; kind < port_count; kind++) {
			if (http->ports[kind].daemon != NULL)
				MHD_run(http->ports[kind].daemon);
		}
		wh_http_drop_expired(http);
		wh_mgmt_mem_end_request();
	}
}

static void destroy(struct wh_http *http)
{
	for (size_t kind = 0; kind < WH_HTTP_PORT_KINDS; kind++) {
		if (http->ports[kind].daemon != NULL)
			MHD_stop_daemon(http->ports[kind].daemon);
	}
	if (http->wake_fd >= 0)
		close(http->wake_fd);
	wh_http_certificate_release(http->certificate);
	json_decref(http->node);
	free(http);
}

static bool start_thread(struct wh_http *http)
{
	http->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);

	int error = http->wake_fd < 0 ? errno : pthread_create(&http->thread, NULL, serve, http);

	if (error != 0)
		wh_mgmt_rpc_log(http->rpc, "cannot start the HTTP thread: %s", strerror(error));
	return error == 0;
}

struct wh_http *wh_http_start(const struct wh_http_settings *settings, struct wh_mgmt_rpc *rpc)
{
	struct wh_http *http = malloc(sizeof(*http));

	if (http == NULL) {
		wh_mgmt_rpc_log(rpc, "there is no memory for the HTTP server");
		return NULL;
	}
	*http = (struct wh_http){
		.settings = settings, .rpc = rpc, .wake_fd = -1, .amqp_expires_s = INT64_MAX
	};
	if ((settings->secure.text == NULL || read_certificate(http)) &&
	    open_port(http, WH_HTTP_PLAIN, &settings->plain, "--http") &&
	    open_port(http, WH_HTTP_SECURE, &settings->secure, "--https") &&
	    open_port(http, WH_HTTP_METRICS, &settings->metrics, "--metrics") && start_thread(http))
		return http;
	destroy(http);
	return NULL;
}

static void post_event(struct wh_http *http, enum event event)
{
	atomic_fetch_or_explicit(&http->events, event, memory_order_release);
	eventfd_write(http->wake_fd, 1);
}

void wh_http_start_serving(struct wh_http *http)
{
	post_event(http, START);
}

void wh_http_reload(struct wh_http *http)
{
	post_event(http, RELOAD);
}

void wh_http_set_amqp_expiry(struct wh_http *http, int64_t expires_s)
{
	atomic_store_explicit(&http->amqp_expires_s, expires_s, memory_order_relaxed);
}

void wh_http_stop(struct wh_http *http)
{
	post_event(http, STOP);
	pthread_join(http->thread, NULL);
	destroy(http);
}
