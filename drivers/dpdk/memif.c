/* Keeps net_memif from unmapping its rings while a core is using them.
 *
 * When the peer leaves, DPDK's interrupt thread marks the device as disconnected, unregisters its
 * socket and unmaps the rings, without waiting for a burst in progress. The PMD has no hook, so we
 * interpose on rte_intr_callback_unregister, its one call between the marking and the unmapping,
 * and wait there until each core has begun a new poll iteration. */
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <rte_interrupts.h>

#include "drivers/dpdk/port.h"

#define SLEEP_US 200
#define SLEEPS_MAX 5000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct wh_dpdk *guarded;

void wh_dpdk_memif_guard(struct wh_dpdk *dpdk)
{
	pthread_mutex_lock(&lock);
	guarded = dpdk;
	pthread_mutex_unlock(&lock);
}

/* Acquire: these pair with wh_dpdk_detach and sync_generation in core.c. */
static bool may_be_in_burst(const struct wh_dpdk_lcore_conf *conf, uint64_t generation)
{
	return atomic_load_explicit(&conf->net, memory_order_acquire) != NULL &&
	       atomic_load_explicit(&conf->generation_seen, memory_order_acquire) < generation;
}

static void await_next_iterations(struct wh_dpdk *dpdk)
{
	/* An odd generation pauses the cores, so add two. A core that sees the new value also sees
	 * the disconnection. */
	uint64_t generation = atomic_fetch_add(&dpdk->generation, 2) + 2;
	unsigned sleeps = 0;

	for (unsigned core = 0; core < dpdk->queue_count; core++) {
		while (may_be_in_burst(&dpdk->lcores[core], generation) && sleeps++ < SLEEPS_MAX)
			usleep(SLEEP_US);
	}
}

int rte_intr_callback_unregister(const struct rte_intr_handle *intr_handle, rte_intr_callback_fn cb,
				 void *cb_arg)
{
	__typeof__(rte_intr_callback_unregister) *original = dlsym(RTLD_NEXT, __func__);

	pthread_mutex_lock(&lock);
	if (guarded != NULL)
		await_next_iterations(guarded);
	pthread_mutex_unlock(&lock);
	return original(intr_handle, cb, cb_arg);
}
