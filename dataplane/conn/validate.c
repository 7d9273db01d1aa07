/* Validates and rewrites the few properties that the broker acts on when a message arrives. */
#include "dataplane/amqp/table.h"
#include "dataplane/conn/private.h"

static WH_PRINTF(2, 3) bool refuse(struct wh_conn_channel *channel, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	wh_conn_raise(
		channel->conn, channel->number,
		wh_error_of_list(WH_PRECONDITION_FAILED, WH_BASIC_PUBLISH, format, arguments));
	va_end(arguments);
	return false;
}

static bool validate_expiration(struct wh_conn_channel *channel, struct wh_bytes text)
{
	uint64_t ttl_ms;
	enum wh_expiration result = wh_expiration_read(text, &ttl_ms);
	size_t end = 1;

	if (result == WH_EXPIRATION_VALID)
		return true;
	if (result == WH_EXPIRATION_NO_INTEGER)
		return refuse(channel, "invalid expiration '%.*s': no_integer",
			      WH_BYTES_ARGS(text));
	if (result != WH_EXPIRATION_LEFTOVER)
		return refuse(channel, "invalid expiration '%.*s': {value_%s,%.*s}",
			      WH_BYTES_ARGS(text),
			      result == WH_EXPIRATION_NEGATIVE ? "negative" : "too_large",
			      WH_BYTES_ARGS(text));
	end += wh_bytes_decimal(wh_bytes_from(text, end), &ttl_ms);
	return refuse(channel, "invalid expiration '%.*s': {leftover_string,\"%.*s\"}",
		      WH_BYTES_ARGS(text), WH_BYTES_ARGS(wh_bytes_from(text, end)));
}

static bool validate_key_list(struct wh_conn_channel *channel, struct wh_bytes headers,
			      const char *name)
{
	struct wh_value keys = wh_table_find(headers, name);

	return keys.kind == WH_VALUE_INVALID || keys.kind == WH_VALUE_ARRAY ||
	       refuse(channel, "invalid message: {unacceptable_type_in_header,\"%s\",%s}", name,
		      wh_value_type_name(keys));
}

static bool wants_direct_reply(const struct wh_properties *properties)
{
	return wh_bytes_equal(wh_property(properties, WH_PROPERTY_REPLY_TO),
			      wh_text(WH_DIRECT_REPLY_TO));
}

bool wh_conn_validate(struct wh_conn_channel *channel, const struct wh_properties *properties)
{
	struct wh_bytes user = wh_property(properties, WH_PROPERTY_USER_ID);
	struct wh_bytes headers = wh_property(properties, WH_PROPERTY_HEADERS);
	const struct wh_conn_permissions *permissions = &channel->conn->permissions;
	size_t depth_max = channel->conn->table->limits.table_depth_max;

	if (properties->is_deep && wh_table_depth(headers) > depth_max) {
		wh_conn_raise(channel->conn, channel->number,
			      wh_error_of(WH_FRAME_ERROR, WH_BASIC_PUBLISH, WH_TOO_DEEP_FORMAT,
					  depth_max));
		return false;
	}
	if (wh_has_property(properties, WH_PROPERTY_USER_ID) && !permissions->impersonates &&
	    !wh_bytes_equal(user, permissions->user))
		return refuse(channel,
			      "user_id property set to '%.*s' but authenticated user was '%.*s'",
			      WH_BYTES_ARGS(user), WH_BYTES_ARGS(permissions->user));
	if (wh_has_property(properties, WH_PROPERTY_EXPIRATION) &&
	    !validate_expiration(channel, wh_property(properties, WH_PROPERTY_EXPIRATION)))
		return false;
	if (wants_direct_reply(properties) && channel->reply_consumer == NULL)
		return refuse(channel, "fast reply consumer does not exist");
	return !properties->has_cc || (validate_key_list(channel, headers, "CC") &&
				       validate_key_list(channel, headers, "BCC"));
}

/* The keys move to the annotations, since a delayed or dead-lettered message is routed again. */
static void hide_bcc(struct wh_writer *tables, struct wh_bytes headers,
		     struct wh_property_changes *changes)
{
	wh_table_copy_without(tables, headers, (const char *const[]){ "BCC", NULL });
	changes->values[WH_PROPERTY_HEADERS] = wh_written(tables);

	uint8_t *keys = wh_write_array_begin(wh_entry(tables, WH_ANNOTATION_BCC));

	wh_write_bytes(tables, wh_table_find(headers, "BCC").bytes);
	wh_write_sized_end(tables, keys);
	changes->values[WH_PROPERTY_ANNOTATIONS] =
		wh_bytes_from(wh_written(tables), changes->values[WH_PROPERTY_HEADERS].size);
}

uint8_t *wh_conn_rewrite_properties(struct wh_conn_channel *channel,
				    const struct wh_properties *properties,
				    struct wh_bytes *rewritten)
{
	struct wh_bytes headers = wh_property(properties, WH_PROPERTY_HEADERS);
	bool has_bcc = properties->has_cc && wh_table_find(headers, "BCC").kind != WH_VALUE_INVALID;
	struct wh_property_changes changes = { 0 };

	*rewritten = properties->bytes;
	if (!has_bcc && !wants_direct_reply(properties))
		return NULL;

	size_t room = properties->bytes.size + 2 * WH_SHORTSTR_MAX;
	uint8_t *buffer = wh_heap_alloc(channel->conn->table->heap, room + headers.size);
	struct wh_writer writer = wh_writer_of(buffer, room),
			 tables = wh_writer_of(buffer + room, headers.size);

	if (has_bcc)
		hide_bcc(&tables, headers, &changes);
	if (wants_direct_reply(properties))
		changes.values[WH_PROPERTY_REPLY_TO] = channel->reply_consumer->reply_address;
	wh_properties_write(&writer, properties, &changes);
	*rewritten = wh_written(&writer);
	return buffer;
}
