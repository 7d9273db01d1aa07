#include "tests/unit/mail/fixture.h"

struct wh_post posts[DATA_CORES + 1];

void open_posts(void)
{
	static struct wh_ring rings[(DATA_CORES + 2) * (DATA_CORES + 2)];
	static _Alignas(16) uint8_t memory[WH_COUNT_OF(posts)][32 * WH_MIB];
	static struct wh_heap heaps[WH_COUNT_OF(posts)];

	for (unsigned role = 0; role < WH_COUNT_OF(posts); role++) {
		wh_heap_init(&heaps[role], memory[role], sizeof(memory[role]));
		wh_post_init(&posts[role], &heaps[role], rings, DATA_CORES, role);
	}
}
