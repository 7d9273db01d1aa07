#include "control/cmd/wirehare/service_thread.h"

#include <string.h>

#include "control/cmd/common/log.h"

#define SLEEP_US (60 * WH_SECOND_US)

/* Relaxed: the doorbell's fences pair this with the store in wh_service_thread_stop. */
static bool is_stopping(const struct wh_service_thread *thread)
{
	return atomic_load_explicit(&thread->stopping, memory_order_relaxed);
}

static void *run(void *argument)
{
	struct wh_service_thread *thread = argument;

	pthread_setname_np(pthread_self(), "wh-service");
	while (!is_stopping(thread)) {
		if (wh_service_run(thread->service)) {
			wh_doorbell_ring(thread->control_doorbell);
			continue;
		}
		wh_doorbell_arm(&thread->doorbell);
		wh_doorbell_wait(
			&thread->doorbell, NULL, 0,
			is_stopping(thread) || wh_service_has_work(thread->service) ? 0 : SLEEP_US);
	}
	return NULL;
}

static void wake(void *doorbell)
{
	wh_doorbell_ring(doorbell);
}

bool wh_service_thread_start(struct wh_service_thread *thread, struct wh_service *service,
			     struct wh_doorbell *control_doorbell, const cpu_set_t *cpus)
{
	int error = -wh_doorbell_open(&thread->doorbell);

	thread->service = service;
	thread->control_doorbell = control_doorbell;
	if (error == 0) {
		error = wh_host_start_thread(&thread->thread, cpus, run, thread);
		if (error != 0)
			wh_doorbell_close(&thread->doorbell);
	}
	if (error != 0) {
		thread->service = NULL;
		wh_log_at(WH_LOG_CRITICAL, "cannot start a thread: %s", strerror(error));
		return false;
	}
	service->wake = wake;
	service->context = &thread->doorbell;
	return true;
}

void wh_service_thread_stop(struct wh_service_thread *thread)
{
	if (thread->service == NULL)
		return;
	atomic_store_explicit(&thread->stopping, true, memory_order_relaxed);
	wh_doorbell_ring(&thread->doorbell);
	pthread_join(thread->thread, NULL);
	wh_doorbell_close(&thread->doorbell);
}
