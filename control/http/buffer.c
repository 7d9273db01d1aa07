#include "control/http/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_CAPACITY 256

bool wh_buffer_grow(struct wh_buffer *buffer, size_t more)
{
	size_t capacity = WH_MAX(buffer->size + more, WH_MAX(2 * buffer->capacity, FIRST_CAPACITY));
	uint8_t *data = NULL;

	capacity = WH_MIN(capacity, WH_BUFFER_BYTES_MAX);
	if (!buffer->failed && more <= capacity - buffer->size)
		data = realloc(buffer->data, capacity);
	if (data == NULL) {
		buffer->failed = true;
		buffer->capacity = buffer->size;
		return false;
	}
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

void wh_buffer_free(struct wh_buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct wh_buffer){ 0 };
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
