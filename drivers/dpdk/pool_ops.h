#pragma once

/* The name of the operations that our pools of mbufs are to use. */
const char *wh_dpdk_pool_ops(void);
