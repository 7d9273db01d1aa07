/* Reads a lane's next records for its shard: as many as lie close together in one file. */
#include "control/store/private.h"
#include "dataplane/log/load.h"

#define LOADS_MAX 8
#define LARGE_MESSAGE_BYTES (16 * WH_KIB)
#define GAP_BYTES_MAX (32 * WH_KIB) /* which is cheaper to read than to skip */

struct waiting_load {
	struct wh_list link;
	struct wh_mail_load request;
};

struct load {
	struct wh_load shared;
	struct wh_store *store;
	struct wh_log_file *file;
	bool is_huge;
	uint64_t end_offset;
	void *memory;
	struct wh_disk_piece piece;
	struct wh_disk_request read;
};

static void lend(struct load *load)
{
	WH_SEND(load->store->control->post, wh_id_core(load->shared.request.queue), WH_MAIL_LOADED,
		(struct wh_mail_loaded){ &load->shared });
}

static void report(struct load *load, uint64_t offset, const char *what)
{
	wh_store_report_damage(load->store, (struct wh_log_position){ load->file->number, offset },
			       what);
}

static void on_read(struct wh_disk_request *request)
{
	struct load *load = WH_CONTAINER_OF(request, struct load, read);

	load->store->reads--;
	load->store->reads_since_us = wh_store_now_us(load->store);
	load->shared.failed = request->result < (int64_t)(load->end_offset - request->offset);
	if (request->result < 0)
		wh_store_report_unreadable(
			load->store,
			(struct wh_log_position){ load->file->number, request->offset },
			(int)request->result);
	else if (load->shared.failed)
		report(load, request->offset + (uint64_t)request->result, "the file ends too soon");
	lend(load);
}

static bool belongs(const struct load *load, const struct wh_extent *first,
		    const struct wh_extent *next, unsigned count)
{
	return next != NULL && next->file == first->file && count < WH_LOAD_RECORDS_MAX &&
	       next->offset >= load->end_offset &&
	       next->offset - load->end_offset <= GAP_BYTES_MAX &&
	       next->offset - first->offset < load->shared.request.bytes &&
	       next->bytes <= WH_RECORD_BYTES_USUAL &&
	       wh_extent_end(next) - first->first <= WH_RECORD_SPAN_MAX;
}

static void add_record(struct load *load, const struct wh_extent *extent)
{
	struct wh_load *shared = &load->shared;

	shared->records[shared->count++] = (struct wh_loaded_record){
		(const void *)(load->piece.data + (extent->offset - load->read.offset)),
		extent->first, extent->bytes
	};
	for (uint64_t number = extent->first; number < wh_extent_end(extent); number++) {
		uint64_t index = number - shared->records[0].first;

		shared->live[index / 64] |= (uint64_t)wh_extent_is_live(extent, number)
					    << index % 64;
	}
}

static void read_from(struct load *load, const struct wh_lane *lane, const struct wh_extent *first)
{
	const struct wh_extent *end = first;
	unsigned count = 0;

	do {
		load->end_offset = (uint64_t)end->offset + end->bytes;
		end = wh_lane_next(lane, end);
	} while (belongs(load, first, end, ++count));

	uint64_t offset = first->offset - first->offset % WH_DISK_ALIGNMENT;
	size_t bytes = wh_block_footprint(load->end_offset - offset);

	load->file = first->file;
	load->file->readers++;
	load->memory = wh_heap_alloc(load->store->heap, bytes + WH_DISK_ALIGNMENT);
	load->piece = (struct wh_disk_piece){ wh_disk_align(load->memory), bytes };
	load->read =
		(struct wh_disk_request){ WH_DISK_READ, .offset = offset, .pieces = &load->piece,
					  .piece_count = 1, .done = on_read };
	for (const struct wh_extent *extent = first; extent != end;
	     extent = wh_lane_next(lane, extent))
		add_record(load, extent);
	if (end != NULL)
		load->shared.end = end->first;
	if (load->store->reads++ == 0)
		load->store->reads_since_us = wh_store_now_us(load->store);
	wh_store_submit(load->store, &load->read, load->file->number);
}

/* A message is in memory twice while it is loaded. With little in use, any may be. */
static bool has_room_for(const struct wh_store *store, const struct wh_extent *first)
{
	size_t used = wh_budget_used(store->control),
	       budget = store->control->settings.memory_bytes;

	return first->bytes / first->count <= LARGE_MESSAGE_BYTES ||
	       used + 2 * (size_t)first->bytes <= budget || used < budget / 8 * 5;
}

/* Returns false if it has to wait for those that are under way. */
static bool start(struct wh_store *store, const struct wh_mail_load *request)
{
	const struct wh_lane *lane = wh_idmap_get(&store->catalog.lanes_by_key, request->lane_key);
	const struct wh_extent *first =
		lane != NULL ? wh_lane_seek(lane, request->first_number) : NULL;
	bool is_huge = first != NULL && first->bytes > WH_RECORD_BYTES_USUAL;
	bool has_room = first == NULL || has_room_for(store, first);

	/* What a load will take on its shard is not counted until it is done. */
	if (store->loads == LOADS_MAX || (is_huge && store->huge_loads > 0) ||
	    (!has_room && store->loads > 0))
		return false;

	struct load *load = wh_heap_zalloc(store->heap, sizeof(*load));

	store->loads++;
	store->huge_loads += is_huge;
	load->store = store;
	load->is_huge = is_huge;
	load->shared.request = *request;
	load->shared.end = lane != NULL ? lane->next_number : 0;
	load->shared.put_off = !has_room;
	if (first != NULL && has_room)
		read_from(load, lane, first);
	else
		lend(load);
	return true;
}

bool wh_loader_advance(struct wh_store *store)
{
	bool started = false;

	while (!wh_list_empty(&store->waiting_loads)) {
		struct waiting_load *next =
			WH_LIST_FIRST(&store->waiting_loads, struct waiting_load, link);

		if (!start(store, &next->request))
			break;
		wh_list_pop(&store->waiting_loads);
		wh_heap_free(store->heap, next);
		started = true;
	}
	return started;
}

void wh_store_on_load(struct wh_store *store, const struct wh_mail_load *mail)
{
	struct waiting_load *waiting = wh_heap_alloc(store->heap, sizeof(*waiting));

	waiting->request = *mail;
	wh_list_append(&store->waiting_loads, &waiting->link);
}

void wh_store_on_load_done(struct wh_store *store, const struct wh_mail_loaded *mail)
{
	struct load *load = WH_CONTAINER_OF(mail->load, struct load, shared);
	const struct wh_loaded_record *damaged = load->shared.damaged;

	if (damaged != NULL)
		report(load,
		       load->read.offset +
			       (uint64_t)((const uint8_t *)damaged->record - load->piece.data),
		       "a record fails its checksum");
	if (load->file != NULL)
		load->file->readers--;
	store->loads--;
	store->huge_loads -= load->is_huge;
	wh_heap_free(store->heap, load->memory);
	wh_heap_free(store->heap, load);
}
