#include "tests/unit/ipc/fixture.h"

struct wh_ipc ipcs[MGMT + 1];

void open_ipcs(void)
{
	static struct wh_ring rings[(DATA_CORES + 2) * (DATA_CORES + 2)];
	static _Alignas(16) uint8_t memory[WH_COUNT_OF(ipcs)][32 * WH_MIB];
	static struct wh_heap heaps[WH_COUNT_OF(ipcs)];

	for (unsigned role = 0; role < WH_COUNT_OF(ipcs); role++) {
		wh_heap_init(&heaps[role], memory[role], sizeof(memory[role]));
		wh_ipc_init(&ipcs[role], &heaps[role], rings, DATA_CORES, role);
	}
}
