/* Bounds-checked reading and writing of AMQP's basic types. A cursor that overruns stays failed and
 * does nothing more, so a caller need only check once, at the end. */
#pragma once

#include "dataplane/lib/bytes.h"

#define WH_SHORTSTR_MAX 255

/* A short string that is stored by value. */
struct wh_name {
	uint8_t size;
	uint8_t data[WH_SHORTSTR_MAX];
};

static inline struct wh_name wh_name_of(struct wh_bytes text)
{
	struct wh_name name = { (uint8_t)WH_MIN(text.size, WH_SHORTSTR_MAX) };

	wh_copy(name.data, wh_bytes_of(text.data, name.size));
	return name;
}

static inline struct wh_bytes wh_name_bytes(const struct wh_name *name)
{
	return wh_bytes_of(name->data, name->size);
}

struct wh_reader {
	struct wh_bytes left;
	bool failed;
};

struct wh_writer {
	uint8_t *start, *at, *end;
	bool failed;
};

static inline struct wh_reader wh_reader_of(struct wh_bytes bytes)
{
	return (struct wh_reader){ .left = bytes };
}

/* Whether all the bytes were read, without an overrun. */
static inline bool wh_reader_done(const struct wh_reader *reader)
{
	return !reader->failed && reader->left.size == 0;
}

static inline struct wh_bytes wh_read_bytes(struct wh_reader *reader, size_t size)
{
	struct wh_bytes taken = wh_bytes_of(reader->left.data, size);

	if (size > reader->left.size) {
		reader->failed = true;
		reader->left.size = taken.size = 0;
	}
	reader->left = wh_bytes_from(reader->left, taken.size);
	return taken;
}

/* An unsigned integer of up to 8 bytes. */
static inline uint64_t wh_read_number(struct wh_reader *reader, size_t size)
{
	struct wh_bytes bytes = wh_read_bytes(reader, size);
	uint64_t number = 0;

	if (bytes.size == sizeof(uint32_t))
		return wh_get_be32(bytes.data);
	for (size_t at = 0; at < bytes.size; at++)
		number = number << 8 | bytes.data[at];
	return number;
}

static inline struct wh_bytes wh_read_shortstr(struct wh_reader *reader)
{
	return wh_read_bytes(reader, wh_read_number(reader, 1));
}

static inline struct wh_bytes wh_read_longstr(struct wh_reader *reader)
{
	return wh_read_bytes(reader, wh_read_number(reader, 4));
}

static inline struct wh_writer wh_writer_of(uint8_t *buffer, size_t size)
{
	return (struct wh_writer){ .start = buffer, .at = buffer, .end = buffer + size };
}

static inline struct wh_bytes wh_written(const struct wh_writer *writer)
{
	return wh_bytes_of(writer->start, (size_t)(writer->at - writer->start));
}

static inline void wh_write_bytes(struct wh_writer *writer, struct wh_bytes bytes)
{
	writer->failed |= bytes.size > (size_t)(writer->end - writer->at);
	if (!writer->failed)
		writer->at = wh_copy(writer->at, bytes);
}

static inline void wh_write_number(struct wh_writer *writer, uint64_t number, size_t size)
{
	writer->failed |= size > (size_t)(writer->end - writer->at);
	while (!writer->failed && size-- > 0)
		*writer->at++ = (uint8_t)(number >> (8 * size));
}

static inline void wh_write_shortstr(struct wh_writer *writer, struct wh_bytes text)
{
	writer->failed |= text.size > WH_SHORTSTR_MAX;
	wh_write_number(writer, text.size, 1);
	wh_write_bytes(writer, text);
}

static inline void wh_write_longstr(struct wh_writer *writer, struct wh_bytes text)
{
	wh_write_number(writer, text.size, 4);
	wh_write_bytes(writer, text);
}

/* Starts a field that has a 32-bit length prefix. Pass the result to wh_write_sized_end. */
static inline uint8_t *wh_write_sized_begin(struct wh_writer *writer)
{
	wh_write_number(writer, 0, 4);
	return writer->at;
}

static inline void wh_write_sized_end(struct wh_writer *writer, uint8_t *begin)
{
	if (!writer->failed)
		wh_put_be32(begin - 4, (uint32_t)(writer->at - begin));
}
