#include "dataplane/shard/loaded.h"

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
	if (!wh_record_holds(next->record, next->bytes, load->request.lane_key, next->first)) {
		load->damaged = next;
		return false;
	}
	cursor->messages = wh_message_cursor_of((const void *)next->record);
	cursor->records_begun++;
	return true;
}

struct wh_message *wh_load_place(struct wh_load *load, struct wh_post *post,
				 const struct wh_stored_message *message,
				 struct wh_backlog *backlog, struct wh_trailer trailer)
{
	size_t content_bytes = message->properties.size + message->body.size;
	struct wh_message header =
		wh_message_header(message->route.size, message->properties.size, message->body.size,
				  !wh_content_is_small(content_bytes, 1));
	struct wh_message *copy = wh_backlog_place(backlog, post->heap, header, trailer);

	(void)load;
	if (header.in_blob)
		wh_message_set_blob(copy, wh_blob_create(post, content_bytes));
	wh_copy((uint8_t *)wh_message_route(copy).data, message->route);
	wh_copy(wh_copy((uint8_t *)wh_message_properties(copy).data, message->properties),
		message->body);
	return copy;
}

struct wh_message *wh_load_message(struct wh_load *load, struct wh_post *post,
				   const struct wh_stored_message *message)
{
	uint8_t *body;
	struct wh_message *copy = wh_message_create(post, message->route, message->properties,
						    message->body.size, 1, &body);

	(void)load;
	if (copy == NULL)
		return NULL;
	wh_copy(body, message->body);
	copy->persistent = message->persistent;
	return copy;
}
