#include "dataplane/wal/read_cursor.h"

bool wh_wal_cursor_next_record(struct wh_wal_cursor *cursor)
{
	struct wh_wal_load *load = cursor->load;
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

struct wh_message wh_wal_unpack_header(const struct wh_wal_message *message)
{
	struct wh_message header = wh_message_header(
		message->route.size, message->properties.size, message->body.size,
		!wh_content_is_inline(message->properties.size + message->body.size, 1));

	header.persistent = message->persistent;
	return header;
}

struct wh_message *wh_wal_unpack(struct wh_wal_load *load, struct wh_ipc *ipc,
				 const struct wh_wal_message *message, struct wh_message *copy)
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
