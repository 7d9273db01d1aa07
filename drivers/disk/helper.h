/* A thread that makes the system calls that block. It sleeps on a semaphore of its own. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

/* Returns 0 or -errno. */
int wh_helper_start(pthread_t *thread, void *(*body)(void *), void *argument);

void wh_helper_await(sem_t *semaphore);

/* Posts once more, which the thread must take as the sign to end, and destroys the semaphore. */
void wh_helper_join(pthread_t thread, sem_t *semaphore);
