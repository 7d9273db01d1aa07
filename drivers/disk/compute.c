#include "drivers/disk/compute.h"

#include "drivers/disk/io_thread.h"
#include "drivers/host/host.h"

static void *run_requests(void *argument)
{
	struct wh_compute *self = argument;

	for (;;) {
		wh_io_thread_await(&self->work);
		if (self->running == NULL)
			return NULL;

		/* Read this first: once `done` is posted, wh_compute_attach may change it. */
		struct wh_doorbell *doorbell = self->doorbell;

		self->running->compute(self->running);
		sem_post(&self->done);
		if (doorbell != NULL)
			wh_doorbell_ring(doorbell);
	}
}

int wh_compute_start(struct wh_compute *self)
{
	*self = (struct wh_compute){ 0 };
	wh_list_init(&self->waiting);
	sem_init(&self->work, 0, 0);
	sem_init(&self->done, 0, 0);
	return wh_io_thread_start(&self->thread, run_requests, self);
}

void wh_compute_stop(struct wh_compute *self)
{
	wh_compute_wait(self);
	self->running = NULL;
	wh_io_thread_join(self->thread, &self->work);
	sem_destroy(&self->done);
}

void wh_compute_attach(struct wh_compute *self, const cpu_set_t *cpus, struct wh_doorbell *doorbell)
{
	self->doorbell = doorbell;
	pthread_setaffinity_np(self->thread, sizeof(*cpus), cpus);
}

void wh_compute_reap(struct wh_compute *self, struct wh_list *finished)
{
	if (self->running == NULL || sem_trywait(&self->done) != 0)
		return;
	self->running->result = 0;
	wh_list_append(finished, &self->running->link);
	self->running = NULL;
}

bool wh_compute_start_next(struct wh_compute *self)
{
	if (self->running != NULL || wh_list_empty(&self->waiting))
		return false;
	self->running = WH_LIST_POP(&self->waiting, struct wh_disk_request, link);
	sem_post(&self->work);
	return true;
}

void wh_compute_wait(struct wh_compute *self)
{
	if (self->running == NULL)
		return;
	wh_io_thread_await(&self->done);
	sem_post(&self->done);
}

/* Where a sleep depends on the semaphore's value, the doorbell's fences order the load. */
bool wh_compute_needs_poll(struct wh_compute *self)
{
	int done_count;

	if (self->running == NULL)
		return !wh_list_empty(&self->waiting);
	return sem_getvalue(&self->done, &done_count) == 0 && done_count > 0;
}
