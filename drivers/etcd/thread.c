/* The thread wh-etcd, and how the control core hands it a request and gets it back. */
#include <errno.h>

#include "drivers/etcd/private.h"

#define IDLE_US (3600 * WH_SECOND_US)

static struct wh_etcd_client *client_of(const struct wh_etcd *etcd)
{
	return WH_CONTAINER_OF(etcd, struct wh_etcd_client, etcd);
}

static void etcd_submit(struct wh_etcd *etcd, struct wh_etcd_request *request)
{
	struct wh_etcd_client *client = client_of(etcd);

	/* Release: pairs with the exchange in run. */
	atomic_store_explicit(&client->submitted, request, memory_order_release);
	wh_doorbell_ring(&client->doorbell);
}

bool wh_etcd_needs_poll(const struct wh_etcd *etcd)
{
	/* Acquire: pairs with the store in run. */
	return atomic_load_explicit(&client_of(etcd)->has_ended, memory_order_acquire);
}

static bool etcd_poll(struct wh_etcd *etcd)
{
	if (!wh_etcd_needs_poll(etcd))
		return false;
	/* Relaxed: the next etcd_submit orders this before the thread's next store. */
	atomic_store_explicit(&client_of(etcd)->has_ended, false, memory_order_relaxed);
	return true;
}

static const struct wh_etcd_ops ops = { .submit = etcd_submit, .poll = etcd_poll };

static void *run(void *argument)
{
	struct wh_etcd_client *client = argument;

	pthread_setname_np(pthread_self(), "wh-etcd");
	while (!wh_etcd_is_stopping(client)) {
		wh_doorbell_arm(&client->doorbell);

		/* Acquire: pairs with etcd_submit. */
		struct wh_etcd_request *request =
			atomic_exchange_explicit(&client->submitted, NULL, memory_order_acquire);
		bool is_idle = request == NULL && !wh_etcd_is_stopping(client);

		wh_doorbell_wait(&client->doorbell, NULL, 0, is_idle ? IDLE_US : 0);
		if (request == NULL)
			continue;
		wh_etcd_perform(client, request);
		/* Release: pairs with wh_etcd_needs_poll. */
		atomic_store_explicit(&client->has_ended, true, memory_order_release);
		wh_doorbell_ring(client->settings.doorbell);
	}
	return NULL;
}

/* Returns 0 or an errno. */
static int start_thread(struct wh_etcd_client *client)
{
	return -wh_doorbell_open(&client->doorbell)
		       ?: wh_host_start_thread(&client->thread, client->settings.cpus, run, client);
}

static void release(struct wh_etcd_client *client)
{
	wh_etcd_http_close(client);
	if (client->doorbell.fd >= 0)
		wh_doorbell_close(&client->doorbell);
	wh_host_release(client, sizeof(*client));
}

static bool set_up(struct wh_etcd_client *client, char *error, size_t error_bytes)
{
	if (!wh_etcd_configure(client, error, error_bytes))
		return false;
	if (!wh_etcd_http_open(client)) {
		snprintf(error, error_bytes, "cannot set up libcurl to speak to etcd");
		return false;
	}

	int failure = start_thread(client);

	if (failure != 0)
		snprintf(error, error_bytes, "cannot start wh-etcd: %s", strerror(failure));
	return failure == 0;
}

struct wh_etcd *wh_etcd_start(const struct wh_etcd_settings *settings, char *error,
			      size_t error_bytes)
{
	struct wh_etcd_client *client = wh_host_reserve(sizeof(*client));

	if (client == NULL) {
		snprintf(error, error_bytes, "cannot start wh-etcd: %s", strerror(ENOMEM));
		return NULL;
	}
	client->etcd = (struct wh_etcd){ .ops = &ops, .record_key = client->record_key };
	client->settings = *settings;
	client->doorbell.fd = -1;
	if (set_up(client, error, error_bytes))
		return &client->etcd;
	release(client);
	return NULL;
}

void wh_etcd_stop(struct wh_etcd *etcd)
{
	struct wh_etcd_client *client = client_of(etcd);

	/* The doorbell's fence orders this store before the thread's last check. */
	atomic_store_explicit(&client->is_stopping, true, memory_order_relaxed);
	wh_doorbell_ring(&client->doorbell);
	curl_multi_wakeup(client->multi);
	pthread_join(client->thread, NULL);
	release(client);
}
