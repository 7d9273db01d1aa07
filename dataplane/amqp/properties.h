/* The properties of a message: a word of flags, then a value for each flag that is set. They are
 * validated once, on arrival, and are then stored and delivered as the same wire bytes. */
#pragma once

#include "dataplane/amqp/cursor.h"

#define WH_PROPERTY_FLAGS_BYTES 2
#define WH_PROPERTY_COUNT 16
#define WH_TTL_MS_MAX INT64_C(315360000000) /* ten years, as in RabbitMQ */

/* Each property's bit in the flags. The values follow the flags in this order. */
enum wh_property {
	WH_PROPERTY_CONTENT_TYPE = 15,
	WH_PROPERTY_CONTENT_ENCODING = 14,
	WH_PROPERTY_HEADERS = 13,
	WH_PROPERTY_DELIVERY_MODE = 12,
	WH_PROPERTY_PRIORITY = 11,
	WH_PROPERTY_CORRELATION_ID = 10,
	WH_PROPERTY_REPLY_TO = 9,
	WH_PROPERTY_EXPIRATION = 8,
	WH_PROPERTY_MESSAGE_ID = 7,
	WH_PROPERTY_TIMESTAMP = 6,
	WH_PROPERTY_TYPE = 5,
	WH_PROPERTY_USER_ID = 4,
	WH_PROPERTY_APP_ID = 3,
	WH_PROPERTY_CLUSTER_ID = 2,
	/* Private to the broker, in a flag that AMQP leaves unused: a table that stays with the
	 * message, also on disk, and that no client can send or see. */
	WH_PROPERTY_ANNOTATIONS = 1,
	WH_NO_PROPERTY = 0,
};

/* The publisher's BCC header. */
#define WH_ANNOTATION_BCC "BCC"
/* How many of the first entries of x-death the broker has written since the publish. */
#define WH_ANNOTATION_DEATHS "deaths"
/* How often the message had been requeued when it last went to the back of its queue. */
#define WH_ANNOTATION_REQUEUES "requeues"

/* Properties that have been validated. The bytes are borrowed. */
struct wh_properties {
	struct wh_bytes bytes;
	uint16_t flags;
	bool has_cc;  /* a CC or a BCC header */
	bool is_deep; /* the headers may be nested deeper than the configured limit */
};

struct wh_property_changes {
	uint32_t removed; /* flags */
	/* New values, in the form that wh_property returns. NULL data means no change. */
	struct wh_bytes values[WH_PROPERTY_COUNT];
};

enum wh_expiration {
	WH_EXPIRATION_VALID,
	WH_EXPIRATION_NO_INTEGER,
	WH_EXPIRATION_LEFTOVER,
	WH_EXPIRATION_NEGATIVE,
	WH_EXPIRATION_TOO_LARGE,
};

/* Wraps bytes that were validated earlier. It leaves `has_cc` and `is_deep` false. */
static inline struct wh_properties wh_properties_trusted(struct wh_bytes bytes)
{
	return (struct wh_properties){ bytes, wh_get_be16(bytes.data) };
}

/* What a check has found. These are bits of one word, which is returned in a register. */
enum {
	WH_PROPERTIES_INVALID = 1,
	WH_PROPERTIES_HAVE_CC = 2,
	WH_PROPERTIES_ARE_DEEP = 4,
};

unsigned wh_properties_check(struct wh_bytes bytes);

/* Whether the bytes are valid for a message inside the broker, which may have annotations. */
bool wh_properties_check_stored(struct wh_bytes bytes);

/* Returns whether the bytes are valid for a client to send. */
WH_HOT_INLINE bool wh_properties_read(struct wh_bytes bytes, struct wh_properties *properties)
{
	*properties = (struct wh_properties){ bytes };
	if (bytes.size == WH_PROPERTY_FLAGS_BYTES && wh_get_be16(bytes.data) == 0)
		return true;

	unsigned found = wh_properties_check(bytes);

	if ((found & WH_PROPERTIES_INVALID) != 0)
		return false;
	properties->flags = wh_get_be16(bytes.data);
	properties->has_cc = (found & WH_PROPERTIES_HAVE_CC) != 0;
	properties->is_deep = (found & WH_PROPERTIES_ARE_DEEP) != 0;
	return true;
}

static inline bool wh_has_property(const struct wh_properties *properties,
				   enum wh_property property)
{
	return (properties->flags & wh_bit(property)) != 0;
}

/* Returns the value without its length prefix, or empty bytes if the property is absent. */
struct wh_bytes wh_property(const struct wh_properties *properties, enum wh_property wanted);

static inline bool wh_properties_are_annotated(struct wh_bytes bytes)
{
	return (wh_get_be16(bytes.data) & wh_bit(WH_PROPERTY_ANNOTATIONS)) != 0;
}

/* Returns the part that a client may see: the bytes before the annotations. The caller must clear
 * the flag in its copy, with wh_properties_clear_annotated. */
struct wh_bytes wh_properties_visible(struct wh_bytes bytes);

static inline void wh_properties_clear_annotated(uint8_t *copy)
{
	wh_put_be16(copy, (uint16_t)(wh_get_be16(copy) & ~wh_bit(WH_PROPERTY_ANNOTATIONS)));
}

void wh_properties_write(struct wh_writer *writer, const struct wh_properties *original,
			 const struct wh_property_changes *changes);

/* Returns an annotation that is a number, or 0 if the message has none of that name. */
uint64_t wh_annotation(struct wh_bytes properties, const char *name);

/* The delay that the x-delay header asks for, or 0. */
uint64_t wh_properties_delay_ms(const struct wh_properties *properties);

enum wh_expiration wh_expiration_read(struct wh_bytes text, uint64_t *ttl_ms);
