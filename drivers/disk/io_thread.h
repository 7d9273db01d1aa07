/* An I/O thread makes blocking system calls for the disk. It sleeps on its own semaphore. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

/* Returns 0 or -errno. */
int wh_io_thread_start(pthread_t *thread, void *(*body)(void *), void *argument);

void wh_io_thread_await(sem_t *semaphore);

/* Posts the semaphore as the signal to exit, joins the thread, and destroys the semaphore. */
void wh_io_thread_join(pthread_t thread, sem_t *semaphore);
