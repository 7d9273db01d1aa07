#include "tests/unit/lib/fixture.h"

struct wh_heap *fresh_heap(void)
{
	static _Alignas(16) uint8_t memory[16 * WH_MIB];
	static struct wh_heap heap;

	wh_heap_abandon(memory, sizeof(memory));
	wh_heap_init(&heap, memory, sizeof(memory));
	return &heap;
}

size_t draw(size_t bound)
{
	static struct wh_random random = { .state = 1 };

	return wh_random_below(&random, bound);
}

size_t draw_magnitude(unsigned bits)
{
	return draw(wh_bit(draw(bits + 1)));
}
