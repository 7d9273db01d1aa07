#include "control/mgmt/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "control/mgmt/memory.h"

#define FIRST_CAPACITY 256
#define STEP_BYTES (64 * WH_KIB) /* a multiple of any page size */

/* Returns NULL if the budget or the system has no memory. */
static uint8_t *grow_mapping(const struct wh_buffer *buffer, size_t capacity)
{
	size_t mapped = wh_buffer_charged_bytes(buffer);

	if (!wh_mgmt_mem_charge(capacity - mapped))
		return NULL;

	uint8_t *data = mapped > 0 ? mremap(buffer->data, mapped, capacity, MREMAP_MAYMOVE)
				   : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (data == MAP_FAILED) {
		wh_mgmt_mem_uncharge(capacity - mapped);
		return NULL;
	}
	if (mapped == 0) {
		wh_copy(data, wh_buffer_bytes(buffer));
		free(buffer->data);
	}
	return data;
}

/* mremap copies nothing, so a large buffer grows by little more than it needs. */
bool wh_buffer_grow(struct wh_buffer *buffer, size_t more)
{
	size_t capacity = buffer->size + more;
	uint8_t *data;

	if (buffer->failed || more > WH_BUFFER_BYTES_MAX - buffer->size) {
		data = NULL;
	} else if (capacity <= WH_BUFFER_SMALL_BYTES) {
		capacity = WH_MAX(capacity, WH_MAX(2 * buffer->capacity, FIRST_CAPACITY));
		capacity = WH_MIN(capacity, WH_BUFFER_SMALL_BYTES);
		data = realloc(buffer->data, capacity);
	} else {
		capacity = WH_MAX(capacity, buffer->capacity + buffer->capacity / 16);
		capacity = (capacity + STEP_BYTES - 1) / STEP_BYTES * STEP_BYTES;
		capacity = WH_MIN(capacity, WH_BUFFER_BYTES_MAX);
		data = grow_mapping(buffer, capacity);
	}
	buffer->failed = data == NULL;
	if (data == NULL)
		return false;
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

void wh_buffer_free(struct wh_buffer *buffer)
{
	size_t mapped = wh_buffer_charged_bytes(buffer);

	if (mapped > 0)
		munmap(buffer->data, mapped);
	else
		free(buffer->data);
	wh_mgmt_mem_uncharge(mapped);
	*buffer = (struct wh_buffer){ 0 };
}

void wh_buffer_drop(struct wh_buffer *buffer, size_t bytes)
{
	buffer->size -= bytes;
	if (buffer->size > 0)
		memmove(buffer->data, buffer->data + bytes, buffer->size);
}

void wh_buffer_integer(struct wh_buffer *buffer, int64_t number)
{
	uint8_t digits[sizeof("-9223372036854775808")], *end = digits + sizeof(digits), *at = end;
	uint64_t left = number < 0 ? -(uint64_t)number : (uint64_t)number;

	do {
		*--at = (uint8_t)('0' + left % 10);
		left /= 10;
	} while (left > 0);
	if (number < 0)
		*--at = '-';
	wh_buffer_add(buffer, wh_bytes_of(at, (size_t)(end - at)));
}

void wh_buffer_format(struct wh_buffer *buffer, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);

	int size = vasprintf(&text, format, arguments);

	va_end(arguments);
	if (size < 0) {
		buffer->failed = true;
		return;
	}
	wh_buffer_add(buffer, wh_bytes_of(text, (size_t)size));
	free(text);
}
