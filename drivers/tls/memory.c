/* The malloc, realloc and free that OpenSSL is given. */
#include "drivers/tls/memory.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#define SPARE_BYTES_MAX (32 * WH_KIB)
#define ROUNDING_BYTES 32 /* malloc adds less than this to a size */

static _Thread_local struct wh_tls_allocator *running;

static void *take_spare(struct wh_tls_allocator *allocator, size_t bytes)
{
	for (unsigned at = 0; at < WH_TLS_SPARE_BLOCKS; at++) {
		size_t found = allocator->spare[at].bytes;

		if (found >= bytes && found - bytes < ROUNDING_BYTES) {
			allocator->spare[at].bytes = 0;
			return allocator->spare[at].memory;
		}
	}
	return NULL;
}

/* If all slots are full, one is evicted round-robin, so sizes that do not recur drop out. */
static void keep_spare(struct wh_tls_allocator *allocator, void *memory, size_t bytes)
{
	unsigned at = 0;

	while (at < WH_TLS_SPARE_BLOCKS && allocator->spare[at].bytes != 0)
		at++;
	if (at == WH_TLS_SPARE_BLOCKS) {
		at = allocator->next_victim++ % WH_TLS_SPARE_BLOCKS;
		free(allocator->spare[at].memory);
	}
	allocator->spare[at].memory = memory;
	allocator->spare[at].bytes = bytes;
}

static void *allocate(size_t bytes, const char *file, int line)
{
	(void)file, (void)line;
	if (bytes == 0)
		return NULL;
	if (running == NULL)
		return malloc(bytes);

	void *memory = take_spare(running, bytes);

	if (memory == NULL)
		memory = malloc(bytes);
	running->balance_bytes += (ptrdiff_t)malloc_usable_size(memory);
	return memory;
}

static void release(void *memory, const char *file, int line)
{
	(void)file, (void)line;
	if (running == NULL || memory == NULL) {
		free(memory);
		return;
	}

	size_t bytes = malloc_usable_size(memory);

	running->balance_bytes -= (ptrdiff_t)bytes;
	if (bytes <= SPARE_BYTES_MAX)
		keep_spare(running, memory, bytes);
	else
		free(memory);
}

static void *reallocate(void *memory, size_t bytes, const char *file, int line)
{
	if (bytes == 0) {
		release(memory, file, line);
		return NULL;
	}

	size_t before = malloc_usable_size(memory);
	void *moved = realloc(memory, bytes);

	if (running != NULL && moved != NULL)
		running->balance_bytes += (ptrdiff_t)malloc_usable_size(moved) - (ptrdiff_t)before;
	return moved;
}

/* A constructor, because OpenSSL accepts this only before its first allocation anywhere. */
__attribute__((constructor)) static void install_allocator(void)
{
	CRYPTO_set_mem_functions(allocate, reallocate, release);
}

void wh_tls_allocator_start(struct wh_tls_allocator *allocator)
{
	allocator->balance_bytes = 0;
	running = allocator;
}

void wh_tls_allocator_stop(struct wh_tls_allocator *allocator, size_t *held_bytes)
{
	ptrdiff_t held = (ptrdiff_t)*held_bytes + allocator->balance_bytes;

	*held_bytes = (size_t)WH_MAX(held, 0);
	running = NULL;
}

void wh_tls_allocator_clear(struct wh_tls_allocator *allocator)
{
	for (unsigned at = 0; at < WH_TLS_SPARE_BLOCKS; at++) {
		if (allocator->spare[at].bytes != 0)
			free(allocator->spare[at].memory);
		allocator->spare[at].bytes = 0;
	}
}
