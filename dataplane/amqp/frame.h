/* Frames (AMQP 0-9-1, 4.2.3):
 *
 *     type:8  channel:16  size:32  payload[size]  0xCE
 *
 * A message is a method frame, a content header frame, and as many body frames as its size needs.
 * The content header's payload is:
 *
 *     class:16  weight:16  body size:64  property flags:16  properties
 */
#pragma once

#include "dataplane/lib/bytes.h"

#define WH_AMQP_PORT 5672
#define WH_PROTOCOL_HEADER "AMQP\0\0\x09\x01"
#define WH_PROTOCOL_HEADER_BYTES 8

#define WH_FRAME_HEAD_BYTES 7
#define WH_FRAME_OVERHEAD 8
#define WH_FRAME_END 0xce
#define WH_FRAME_MAX_LOWEST 4096
#define WH_FRAME_MAX_HIGHEST 131072

#define WH_METHOD_ID_BYTES 4
#define WH_CLASS_BASIC 60
#define WH_CONTENT_HEAD_BYTES 12 /* up to the property flags */

enum wh_frame_type {
	WH_FRAME_METHOD = 1,
	WH_FRAME_HEADER = 2,
	WH_FRAME_BODY = 3,
	WH_FRAME_HEARTBEAT = 8,
};

struct wh_frame_head {
	uint8_t type;
	uint16_t channel;
	uint32_t size;
};

static inline struct wh_frame_head wh_frame_read_head(const uint8_t *at)
{
	return (struct wh_frame_head){ at[0], wh_get_be16(at + 1), wh_get_be32(at + 3) };
}

/* Returns where the payload goes. */
static inline uint8_t *wh_frame_write_head(uint8_t *at, enum wh_frame_type type, uint16_t channel,
					   size_t size)
{
	/* Two stores of four bytes, of which the second overwrites the last byte of the first. */
	wh_put_be32(at, (uint32_t)type << 24 | (uint32_t)channel << 8);
	return wh_put_be32(at + 3, (uint32_t)size);
}

static inline uint8_t *wh_frame_write_end(uint8_t *at)
{
	*at = WH_FRAME_END;
	return at + 1;
}

/* Writes a content header frame as far as its properties, which start with their flags. */
static inline uint8_t *wh_frame_write_content_head(uint8_t *at, uint16_t channel,
						   uint64_t body_bytes, size_t properties_bytes)
{
	at = wh_frame_write_head(at, WH_FRAME_HEADER, channel,
				 WH_CONTENT_HEAD_BYTES + properties_bytes);
	return wh_put_be64(wh_put_be32(at, WH_CLASS_BASIC << 16), body_bytes);
}

/* Writes the whole frame, and returns its end. */
static inline uint8_t *wh_frame_write_content_header(uint8_t *at, uint16_t channel,
						     uint64_t body_bytes,
						     struct wh_bytes properties)
{
	at = wh_frame_write_content_head(at, channel, body_bytes, properties.size);
	return wh_frame_write_end(wh_copy(at, properties));
}
