/* Starts, wakes and joins the disk's I/O threads. */
#include "drivers/disk/io_thread.h"

#include "dataplane/lib/macros.h"

#define STACK_BYTES (256 * WH_KIB)

int wh_io_thread_start(pthread_t *thread, void *(*body)(void *), void *argument)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);

	int error = pthread_create(thread, &attributes, body, argument);

	pthread_attr_destroy(&attributes);
	if (error == 0)
		pthread_setname_np(*thread, "wh-disk");
	return -error;
}

void wh_io_thread_await(sem_t *semaphore)
{
	/* sem_wait fails only when a signal interrupts it. */
	while (sem_wait(semaphore) != 0)
		continue;
}

void wh_io_thread_join(pthread_t thread, sem_t *semaphore)
{
	sem_post(semaphore);
	pthread_join(thread, NULL);
	sem_destroy(semaphore);
}
