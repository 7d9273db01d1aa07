#include "dataplane/queue/loaded.h"

bool wh_load_next_record(struct wh_load_cursor *cursor)
{
	struct wh_load *load = cursor->load;
	const struct wh_loaded_record *next = &load->records[cursor->records_begun];

	if (cursor->messages.count_left > 0) {
		load->damaged = next - 1;
		return false;
	}
	if (cursor->records_begun == load->count || next->first >= cursor->end)
		return false;
	if (!wh_loaded_record_is_sound(load, next)) {
		load->damaged = next;
		return false;
	}
	cursor->messages = wh_message_cursor_of((const void *)next->record);
	cursor->records_begun++;
	return true;
}

static struct wh_message header_of(const struct wh_stored_message *message)
{
	struct wh_message header = wh_message_header(
		message->route.size, message->properties.size, message->body.size,
		!wh_content_is_small(message->properties.size + message->body.size, 1));

	header.persistent = message->persistent;
	return header;
}

/* Fills in what follows the header. */
static struct wh_message *unpack(struct wh_load *load, struct wh_ipc *ipc,
				 const struct wh_stored_message *message, struct wh_message *copy)
{
	wh_copy((uint8_t *)wh_message_route(copy).data, message->route);
	if (copy->in_blob && load->blob != NULL) {
		wh_message_set_blob(copy, wh_blob_derive(ipc, load->blob, message->properties,
							 message->body.data));
		return copy;
	}
	if (copy->in_blob)
		wh_message_set_blob(
			copy, wh_blob_create(ipc, message->properties.size + message->body.size));
	wh_copy(wh_copy((uint8_t *)wh_message_properties(copy).data, message->properties),
		message->body);
	return copy;
}

struct wh_message *wh_load_place(struct wh_load *load, struct wh_ipc *ipc,
				 const struct wh_stored_message *message,
				 struct wh_backlog *backlog, struct wh_trailer trailer)
{
	return unpack(load, ipc, message,
		      wh_backlog_place(backlog, ipc->heap, header_of(message), trailer));
}

struct wh_message *wh_load_message(struct wh_load *load, struct wh_ipc *ipc,
				   const struct wh_stored_message *message)
{
	struct wh_message header = header_of(message);
	struct wh_message *copy = wh_heap_try_alloc(ipc->heap, header.bytes);

	if (copy == NULL)
		return NULL;
	*copy = header;
	return unpack(load, ipc, message, copy);
}
