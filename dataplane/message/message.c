/* Makes messages on the heap, and copies of them with other routes or properties. */
#include "dataplane/message/message.h"

#include "dataplane/amqp/table.h"

static struct wh_message *create_with_route(struct wh_ipc *ipc, struct wh_message header,
					    struct wh_bytes route, struct wh_blob *blob)
{
	struct wh_message *message = wh_heap_alloc(ipc->heap, header.bytes);

	*message = header;
	if (header.in_blob)
		wh_message_set_blob(message, blob);
	wh_copy((uint8_t *)wh_message_route(message).data, route);
	return message;
}

struct wh_message *wh_message_create(struct wh_ipc *ipc, struct wh_bytes route,
				     struct wh_bytes properties, size_t body_bytes, size_t queues,
				     uint8_t **body)
{
	size_t content_bytes = properties.size + body_bytes;
	bool in_blob = !wh_content_is_inline(content_bytes, queues);
	struct wh_message header =
		wh_message_header(route.size, properties.size, body_bytes, in_blob);
	struct wh_blob *blob = in_blob ? wh_blob_try_create(ipc, content_bytes) : NULL;

	if (in_blob && blob == NULL)
		return NULL;

	struct wh_message *message = create_with_route(ipc, header, route, blob);

	*body = wh_copy((uint8_t *)wh_message_properties(message).data, properties);
	return message;
}

struct wh_message *wh_message_derive(struct wh_ipc *ipc, const struct wh_message *message,
				     struct wh_bytes route, struct wh_bytes properties,
				     size_t queues)
{
	/* A body of this size is always in a blob. */
	if (message->body_bytes > WH_SMALL_CONTENT_MAX)
		return create_with_route(
			ipc,
			wh_message_header(route.size, properties.size, message->body_bytes, true),
			route,
			wh_blob_derive(ipc, wh_message_blob(message), properties,
				       wh_message_body(message).data));

	uint8_t *body;
	struct wh_message *copy =
		wh_message_create(ipc, route, properties, message->body_bytes, queues, &body);

	if (copy != NULL)
		wh_copy(body, wh_message_body(message));
	return copy;
}

/* pika reads a 64-bit field as unsigned, so a negative value is written in 32 bits if it fits. */
static void write_signed(struct wh_writer *writer, int64_t value)
{
	if (value >= 0 || value < INT32_MIN) {
		wh_write_integer(writer, value);
		return;
	}
	wh_write_number(writer, 'I', 1);
	wh_write_number(writer, (uint32_t)value, sizeof(uint32_t));
}

struct wh_message *wh_message_with_entry(struct wh_ipc *ipc, const struct wh_message *message,
					 enum wh_property table, const char *name, int64_t value)
{
	struct wh_properties old = wh_properties_trusted(wh_message_properties(message));
	size_t room = old.bytes.size + 2 * WH_SHORTSTR_MAX;
	uint8_t *buffer = wh_heap_alloc(ipc->heap, 2 * room);
	struct wh_writer entries = wh_writer_of(buffer, room),
			 properties = wh_writer_of(buffer + room, room);
	struct wh_property_changes changes = { 0 };

	wh_table_copy_without(&entries, wh_property(&old, table),
			      (const char *const[]){ name, NULL });
	write_signed(wh_entry(&entries, name), value);
	changes.values[table] = wh_written(&entries);
	wh_properties_write(&properties, &old, &changes);

	struct wh_message *copy = wh_message_derive(ipc, message, wh_message_route(message),
						    wh_written(&properties), 1);

	wh_heap_free(ipc->heap, buffer);
	if (copy != NULL)
		copy->redelivered = message->redelivered;
	return copy;
}

void wh_message_destroy(struct wh_ipc *ipc, struct wh_message *message)
{
	wh_message_drop(ipc, message);
	wh_heap_free(ipc->heap, message);
}
