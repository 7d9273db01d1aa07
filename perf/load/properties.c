/* The properties that messages are published with. */
#include "dataplane/amqp/properties.h"

#include "dataplane/amqp/table.h"
#include "perf/load/private.h"

#define PROPERTIES_BYTES_MAX 160

/* Each publish overwrites these. */
#define KEY_MARK "keykeyke"
#define ID_MARK "id:0123456789abc"

static size_t find_mark(struct wh_bytes bytes, const char *mark)
{
	const uint8_t *found = memmem(bytes.data, bytes.size, mark, strlen(mark));

	return found != NULL ? (size_t)(found - bytes.data) : 0;
}

/* Set 0 has only what the workload needs. The others, for `vary`, add typical properties. */
struct wh_property_set wh_property_set_make(struct wh_load *load, unsigned set)
{
	const struct wh_workload *workload = load->workload;
	uint8_t table[PROPERTIES_BYTES_MAX], timestamp[8];
	struct wh_writer writer = wh_writer_of(wh_heap_alloc(load->host.heap, PROPERTIES_BYTES_MAX),
					       PROPERTIES_BYTES_MAX);
	struct wh_writer headers = wh_writer_of(table, sizeof(table));
	struct wh_property_changes with = { 0 };

	if (workload->persistent)
		with.values[WH_PROPERTY_DELIVERY_MODE] = wh_text("\2");
	if (set & 1) {
		wh_put_be64(timestamp, 1700000000);
		with.values[WH_PROPERTY_TIMESTAMP] = wh_bytes_of(timestamp, sizeof(timestamp));
		with.values[WH_PROPERTY_CONTENT_TYPE] = wh_text("text/plain");
	}
	if (set & 2) {
		wh_write_integer(wh_entry(&headers, "try"), set);
		with.values[WH_PROPERTY_MESSAGE_ID] = wh_text("m-1234");
	}
	if (workload->keys > 0)
		wh_write_integer(wh_entry(&headers, WH_KEY_HEADER),
				 (int64_t)wh_get_be64(wh_text(KEY_MARK).data));
	if (workload->resend_every > 0)
		with.values[WH_PROPERTY_MESSAGE_ID] = wh_text(ID_MARK);
	if (wh_written(&headers).size > 0)
		with.values[WH_PROPERTY_HEADERS] = wh_written(&headers);
	wh_properties_write(&writer, &(struct wh_properties){ 0 }, &with);

	struct wh_bytes bytes = wh_written(&writer);

	return (struct wh_property_set){ bytes, find_mark(bytes, KEY_MARK),
					 find_mark(bytes, ID_MARK) };
}

void wh_property_set_fill(const struct wh_load *load, const struct wh_property_set *set,
			  uint8_t *copy, struct wh_stamp stamp)
{
	const struct wh_workload *workload = load->workload;
	uint64_t flow = (uint64_t)stamp.flow << 32;
	uint64_t id = workload->first_id + flow + stamp.sequence;

	if (set->key_at != 0)
		wh_put_be64(copy + set->key_at, flow | stamp.sequence % (uint32_t)workload->keys);
	for (size_t digit = 0; set->id_at != 0 && digit < strlen(ID_MARK); digit++, id <<= 4)
		copy[set->id_at + digit] = (uint8_t) "0123456789abcdef"[id >> 60];
}
