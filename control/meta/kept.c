#include "control/meta/kept.h"

#include "control/core/control.h"
#include "control/store/store.h"

#define HEAD_BYTES (1 + sizeof(uint32_t))

static void discard(struct wh_control *control, struct wh_kept kept)
{
	if (kept.key != 0)
		control->kept_serial =
			wh_store_add(control->store, WH_RECORD_FORGET, kept.key, wh_text(""));
	if (kept.table.data != NULL)
		wh_heap_free(control->heap, (void *)(kept.table.data - HEAD_BYTES));
}

/* The new record comes first. If a crash leaves both, the later one wins. */
void wh_kept_update(struct wh_control *control, struct wh_kept *kept, enum wh_kept_kind kind,
		    struct wh_bytes given, uint64_t stored_key)
{
	struct wh_kept old = *kept;
	size_t room = HEAD_BYTES + given.size + old.table.size;
	struct wh_writer text = wh_writer_of(wh_heap_alloc(control->heap, room), room);
	struct wh_reader reader = wh_reader_of(old.table);
	struct wh_table_entry entry;

	wh_write_shortstr(&text, wh_text(""));
	wh_write_number(&text, kind, sizeof(uint32_t));
	wh_table_copy_without(&text, given,
			      (const char *const[]){ "if_absent", "if_present", NULL });
	while (stored_key == 0 && wh_table_next(&reader, &entry)) {
		if (wh_table_find_bytes(given, entry.name).kind == WH_VALUE_INVALID)
			wh_write_bytes(&text, entry.whole);
	}
	*kept = (struct wh_kept){ wh_bytes_from(wh_written(&text), HEAD_BYTES), stored_key };
	if (stored_key == 0 && control->store != NULL) {
		kept->key = wh_store_new_key(control->store);
		control->kept_serial = wh_store_add(control->store, WH_RECORD_DEFINE, kept->key,
						    wh_written(&text));
	}
	discard(control, old);
}

void wh_kept_forget(struct wh_control *control, struct wh_kept *kept)
{
	discard(control, *kept);
	*kept = (struct wh_kept){ 0 };
}
