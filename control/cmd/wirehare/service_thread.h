/* The thread that does the control core's password hashes and pattern matches. */
#pragma once

#include "control/base/service.h"
#include "drivers/host/host.h"

/* Owner: the main thread. The service thread sleeps on `doorbell`. All zeroes is a stopped one. */
struct wh_service_thread {
	struct wh_doorbell doorbell, *control_doorbell;
	struct wh_service *service;
	pthread_t thread;
	_Atomic bool stopping;
};

/* Call it before the control core's thread starts. On failure, logs the reason. */
bool wh_service_thread_start(struct wh_service_thread *thread, struct wh_service *service,
			     struct wh_doorbell *control_doorbell, const cpu_set_t *cpus);

/* Call it after the control core's thread has ended, and before its doorbell is closed. */
void wh_service_thread_stop(struct wh_service_thread *thread);
