#include "control/meta/durable.h"

#include "control/store/catalog.h"
#include "control/store/store.h"
#include "dataplane/amqp/frame.h"

static void warn_once(struct wh_control *control)
{
	if (!control->warned_of_durability)
		wh_control_log(control, "something durable was declared, but nothing is stored on "
					"disk with --in-memory: none of it will survive a restart");
	control->warned_of_durability = true;
}

uint64_t wh_durable_define(struct wh_control *control, const struct wh_method *method)
{
	if (control->store == NULL) {
		warn_once(control);
		return 0;
	}

	size_t room = WH_PLAIN_METHOD_FRAME_MAX + WH_SHORTSTR_MAX + method->arguments.size;
	uint8_t *buffer = wh_heap_alloc(control->heap, 2 * room);
	struct wh_writer frame = wh_writer_of(buffer, room),
			 text = wh_writer_of(buffer + room, room);
	uint64_t key = wh_store_new_key(control->store);

	wh_method_encode(&frame, 0, method);
	wh_write_shortstr(&text, method->virtual_host);
	wh_write_bytes(&text, wh_bytes_of(buffer + WH_FRAME_HEAD_BYTES,
					  wh_written(&frame).size - WH_FRAME_OVERHEAD));
	wh_store_add(control->store, WH_RECORD_DEFINE, key, wh_written(&text));
	wh_heap_free(control->heap, buffer);
	return key;
}

bool wh_durable_is_pending(const struct wh_control *control, uint64_t key)
{
	return key != 0 &&
	       wh_idmap_get(&wh_store_catalog(control->store)->definitions_by_key, key) == NULL;
}

void wh_durable_forget(struct wh_control *control, uint64_t key)
{
	if (key != 0)
		wh_store_add(control->store, WH_RECORD_FORGET, key, wh_text(""));
}
