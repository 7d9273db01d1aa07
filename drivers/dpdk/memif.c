/* Keeps net_memif from unmapping its rings under a core.
 *
 * When the peer leaves, DPDK's interrupt thread marks the device as disconnected, unregisters its
 * socket and unmaps the rings, without waiting for a burst that is under way. The driver offers no
 * hook, so we stand in for the one call that it makes between the mark and the unmapping, and wait
 * there until each core has begun another turn. */
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <rte_interrupts.h>

#include "drivers/dpdk/port.h"

#define NAP_US 200
#define NAPS_MAX 5000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct wh_dpdk *guarded;

void wh_dpdk_memif_guard(struct wh_dpdk *dpdk)
{
	pthread_mutex_lock(&lock);
	guarded = dpdk;
	pthread_mutex_unlock(&lock);
}

/* Acquire: these pair with wh_dpdk_detach and follow_watch in core.c. */
static bool may_be_in_burst(const struct wh_dpdk_lane *lane, uint64_t epoch)
{
	return atomic_load_explicit(&lane->net, memory_order_acquire) != NULL &&
	       atomic_load_explicit(&lane->epoch_seen, memory_order_acquire) < epoch;
}

static void await_next_turns(struct wh_dpdk *dpdk)
{
	/* A step of two pauses nobody. A core that has seen it also sees the mark. */
	uint64_t epoch = atomic_fetch_add(&dpdk->epoch, 2) + 2;
	unsigned naps = 0;

	for (unsigned core = 0; core < dpdk->queue_count; core++) {
		while (may_be_in_burst(&dpdk->lanes[core], epoch) && naps++ < NAPS_MAX)
			usleep(NAP_US);
	}
}

int rte_intr_callback_unregister(const struct rte_intr_handle *intr_handle, rte_intr_callback_fn cb,
				 void *cb_arg)
{
	__typeof__(rte_intr_callback_unregister) *original = dlsym(RTLD_NEXT, __func__);

	pthread_mutex_lock(&lock);
	if (guarded != NULL)
		await_next_turns(guarded);
	pthread_mutex_unlock(&lock);
	return original(intr_handle, cb, cb_arg);
}
