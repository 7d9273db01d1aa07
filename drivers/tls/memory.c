#include "drivers/tls/memory.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#define SPARE_BYTES_MAX (32 * WH_KIB)
#define ROUNDING_BYTES 32 /* malloc adds less than this to a size */

static _Thread_local struct wh_tls_meter *running;

static void *take_spare(struct wh_tls_meter *meter, size_t bytes)
{
	for (unsigned at = 0; at < WH_TLS_SPARE_BLOCKS; at++) {
		size_t found = meter->spare[at].bytes;

		if (found >= bytes && found - bytes < ROUNDING_BYTES) {
			meter->spare[at].bytes = 0;
			return meter->spare[at].memory;
		}
	}
	return NULL;
}

/* When all places are taken they are cleared in turn, so that sizes that do not recur go. */
static void keep_spare(struct wh_tls_meter *meter, void *memory, size_t bytes)
{
	unsigned at = 0;

	while (at < WH_TLS_SPARE_BLOCKS && meter->spare[at].bytes != 0)
		at++;
	if (at == WH_TLS_SPARE_BLOCKS) {
		at = meter->next_victim++ % WH_TLS_SPARE_BLOCKS;
		free(meter->spare[at].memory);
	}
	meter->spare[at].memory = memory;
	meter->spare[at].bytes = bytes;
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

/* OpenSSL accepts this only before its first allocation, whoever in the program causes that. */
__attribute__((constructor)) static void take_over(void)
{
	CRYPTO_set_mem_functions(allocate, reallocate, release);
}

void wh_tls_meter_start(struct wh_tls_meter *meter)
{
	meter->balance_bytes = 0;
	running = meter;
}

void wh_tls_meter_stop(struct wh_tls_meter *meter, size_t *held_bytes)
{
	ptrdiff_t held = (ptrdiff_t)*held_bytes + meter->balance_bytes;

	*held_bytes = (size_t)WH_MAX(held, 0);
	running = NULL;
}

void wh_tls_meter_clear(struct wh_tls_meter *meter)
{
	for (unsigned at = 0; at < WH_TLS_SPARE_BLOCKS; at++) {
		if (meter->spare[at].bytes != 0)
			free(meter->spare[at].memory);
		meter->spare[at].bytes = 0;
	}
}
