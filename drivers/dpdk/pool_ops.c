/* Chooses the mempool ops. One core frees an mbuf and another reuses it, ordered by a ring inside
 * DPDK's library that ThreadSanitizer cannot see. So a TSan build compiles the same ring here. */
#include <rte_errno.h>
#include <rte_mbuf_pool_ops.h>
#include <rte_mempool.h>
#include <rte_ring.h>

#include "drivers/dpdk/port.h"

#ifdef __SANITIZE_THREAD__

static int create(struct rte_mempool *pool)
{
	pool->pool_data = rte_ring_create(pool->name, pool->size, pool->socket_id, RING_F_EXACT_SZ);
	return pool->pool_data != NULL ? 0 : -rte_errno;
}

static void destroy(struct rte_mempool *pool)
{
	rte_ring_free(pool->pool_data);
}

static int put(struct rte_mempool *pool, void *const *objects, unsigned count)
{
	return rte_ring_mp_enqueue_bulk(pool->pool_data, objects, count, NULL) ? 0 : -ENOBUFS;
}

static int get(struct rte_mempool *pool, void **objects, unsigned count)
{
	return rte_ring_mc_dequeue_bulk(pool->pool_data, objects, count, NULL) ? 0 : -ENOBUFS;
}

static unsigned count_free(const struct rte_mempool *pool)
{
	return rte_ring_count(pool->pool_data);
}

static const struct rte_mempool_ops visible_ring = { "visible_ring", create, destroy, put, get,
						     count_free };

RTE_MEMPOOL_REGISTER_OPS(visible_ring)

#endif

const char *wh_dpdk_pool_ops(void)
{
#ifdef __SANITIZE_THREAD__
	return visible_ring.name;
#else
	return rte_mbuf_best_mempool_ops();
#endif
}
