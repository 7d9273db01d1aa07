/* The protocol's invariants, checked against the disks and etcd as the run goes. */
#include "control/store/private.h"
#include "dataplane/wal/crc32c.h"
#include "tests/sim/cluster/client.h"

#define HEAP_BYTES (4 * WH_MIB)
#define AUDITED_COMMITS 8 /* a percentage */

#define POSITION "%lx:%lu"
#define POSITION_ARGS(position) (position).segment, (position).offset

struct audit audit;

static struct wh_heap heap;
static void *memory;
static struct wh_idmap pages; /* the checksum of each page of the WAL that any node has written */
static struct wh_segment_ends chain;   /* how much of each segment is part of the committed WAL */
static struct wh_wal_position written; /* the end of the latest write by a serving primary */

void audit_reset(void)
{
	memory = memory ?: reserve(HEAP_BYTES);
	wh_heap_abandon(memory, HEAP_BYTES);
	wh_heap_init(&heap, memory, HEAP_BYTES);
	pages = (struct wh_idmap){ 0 };
	chain = (struct wh_segment_ends){ 0 };
	audit = (struct audit){ 0 };
	written = (struct wh_wal_position){ 0 };
}

struct page {
	size_t bytes;
	uint32_t crc;
};

static struct page *page_of(const uint8_t *data)
{
	struct page *page = wh_heap_alloc(&heap, sizeof(*page));

	page->bytes = image_page_bytes(data);
	page->crc = wh_crc32c(wh_bytes_of(data, page->bytes));
	return page;
}

/* A restored cluster may use an epoch again, so each cluster has positions of its own. */
static void audit_page(const struct node *node, struct wh_wal_position at, const uint8_t *data)
{
	struct wh_random mixer = {
		(replica_of(node) != NULL ? replica_of(node)->member.cluster : 0) + at.segment
	};
	uint64_t key = (wh_random_next(&mixer) + at.offset) | 1;
	const struct page *known = wh_idmap_get(&pages, key);

	if (known == NULL)
		wh_idmap_put(&pages, &heap, key, page_of(data));
	else
		UPHOLD(known->crc == wh_crc32c(wh_bytes_of(data, known->bytes)),
		       "%s writes other bytes at " POSITION " than were written before", node->name,
		       POSITION_ARGS(at));
}

void audit_write(const struct node *node, const struct wh_disk_request *request)
{
	struct wh_wal_position at = { .offset = request->offset };

	if (!wh_store_file_number(request->name, &at.segment) || at.segment == 0)
		return;
	for (unsigned piece = 0;
	     piece < request->piece_count && !wh_is_zero_fill(&request->pieces[piece]); piece++) {
		for (size_t done = 0; done < request->pieces[piece].bytes;
		     done += WH_DISK_ALIGNMENT, at.offset += WH_DISK_ALIGNMENT)
			audit_page(node, at, request->pieces[piece].data + done);
	}
	if (node->control.store != NULL && node->control.store->writer.is_opened)
		written = at;
}

bool audit_is_in_set(struct node *node)
{
	const struct wh_member *member = image_member(node);

	return member != NULL && wh_record_is_in_sync(&etcd_record, member->id);
}

/* The set of a cluster that is being restored promises nothing yet. */
static bool must_have_commits(struct node *node)
{
	return audit_is_in_set(node) && !node->is_harmed && !audit.doubts_record &&
	       etcd_has_record() && etcd_record.witnesses == 0;
}

/* A later primary may drop whatever is not committed, so the image must also do without that. */
void audit_disk(struct node *node)
{
	if (!must_have_commits(node))
		return;

	struct image_report found = image_recover(
		node, chance(70) ? audit.committed : (struct wh_wal_position){ UINT64_MAX });

	reach(PATH_AUDIT);
	UPHOLD(found.outcome == WH_RECOVERED,
	       "%s is in the set, but its copy is damaged at " POSITION ": %s", node->name,
	       POSITION_ARGS(found.damage_at), found.damage);
	UPHOLD(!wh_position_precedes(found.end, audit.committed),
	       "%s is in the set, but its WAL ends at " POSITION ", before the commit at " POSITION,
	       node->name, POSITION_ARGS(found.end), POSITION_ARGS(audit.committed));
}

/* Follows the node's chain of segments back from `end` to the last commit. */
static void audit_chain(const struct node *node, struct wh_wal_position end)
{
	wh_ends_put(&chain, &heap, end);
	while (end.segment > audit.committed.segment && audit.committed.segment != 0) {
		const struct memory_file *file = image_segment(node, end.segment);

		UPHOLD(file != NULL, "%s lacks the segment %lx", node->name, end.segment);
		end = ((const struct wh_block_head *)(const void *)file->data)->synced;
		wh_ends_put(&chain, &heap, end);
	}
	UPHOLD(!wh_position_precedes(end, audit.committed),
	       "%s's WAL goes on from " POSITION ", and so loses the commit at " POSITION,
	       node->name, POSITION_ARGS(end), POSITION_ARGS(audit.committed));
}

static unsigned copies_promised(const struct node *primary)
{
	const struct wh_replica *replica = replica_of(primary);

	return replica != NULL ? replica->election.record.min_copies : 1;
}

static void audit_copies(const struct node *primary, struct wh_wal_position end)
{
	const uint8_t *page =
		image_segment(primary, end.segment)->data + end.offset - WH_DISK_ALIGNMENT;
	bool is_sampled = chance(AUDITED_COMMITS);
	unsigned copies = 0;

	FOR_EACH_NODE(node) {
		bool has_it = image_has_page(node, end, page);

		UPHOLD(has_it || !must_have_commits(node),
		       "%s commits " POSITION ", which %s has not synced although it is in the set",
		       primary->name, POSITION_ARGS(end), node->name);
		copies += has_it || node->is_harmed;
		if (is_sampled)
			audit_disk(node);
	}
	UPHOLD(copies >= copies_promised(primary), "%s commits " POSITION " with only %u copies",
	       primary->name, POSITION_ARGS(end), copies);
	if (copies == 1 && !primary->process.is_alone)
		reach(PATH_ALONE);
}

static void on_commit(struct node *node, struct wh_wal_position end)
{
	const struct wh_replica *replica = replica_of(node);

	TRACE("%s commits " POSITION, node->name, POSITION_ARGS(end));
	/* A primary that wakes from a pause may read reports that were sent before the takeover. */
	if (node_epoch(node) < audit.epoch) {
		UPHOLD(wh_ends_get(&chain, end.segment) >= end.offset,
		       "%s commits " POSITION ", which epoch %lu has gone on without", node->name,
		       POSITION_ARGS(end), audit.epoch);
		node->process.committed = end;
		return;
	}
	audit_chain(node, end);
	if (node->process.committed.segment == 0 && audit.epoch > 0) {
		reach(PATH_TAKEOVER);
		if (wh_position_precedes(replica->primary.recovered_end, written))
			reach(PATH_TAIL_DROPPED);
	}
	reach(PATH_COMMIT);
	audit.committed = node->process.committed = end;
	audit.epoch = node_epoch(node);
	audit.commits++;
	audit_copies(node, end);
}

void audit_poll(struct node *node)
{
	const struct wh_store *store = node->control.store;

	if (store == NULL || !store->writer.is_opened)
		return;

	struct wh_wal_position end = wh_store_wal(store).committed;

	if (!is_same_position(end, node->process.committed))
		on_commit(node, end);
	if (store->compactor.gathers && store->compactor.state != WH_COMPACTOR_IDLE)
		reach(PATH_GATHERING);
	if (wh_store_is_closed(store) && !node->process.has_closed) {
		node->process.has_closed = true;
		ledger_settle_acks(node->process.number);
		reach(PATH_CLEAN_CLOSE);
	}
}

static bool mentions(struct wh_bytes text, const char *words)
{
	return memmem(text.data, text.size, words, strlen(words)) != NULL;
}

static bool is_any_disk_faulty(void)
{
	return nodes[0].disk.faults.errors + nodes[1].disk.faults.errors +
		       nodes[2].disk.faults.errors >
	       0;
}

void audit_log(const struct node *node, struct wh_bytes line)
{
	static const struct {
		const char *words;
		enum path path;
	} signs[] = {
		{ "does not take over: it has named", PATH_YIELD },
		{ "has accepted a later epoch", PATH_STALE_EPOCH },
		{ "hears neither", PATH_DOUBT },
		{ "hands over", PATH_HANDOVER },
		{ "is copying", PATH_JOIN },
		{ "has caught up", PATH_CAUGHT_UP },
		{ "has left the in-sync set", PATH_SHRINK },
		{ "too few copies:", PATH_TOO_FEW },
	};
	bool is_excused =
		node->is_harmed || (mentions(line, "cannot be read") &&
				    node->disk.faults.errors > node->process.errors_before);

	for (size_t at = 0; at < WH_COUNT_OF(signs); at++) {
		if (mentions(line, signs[at].words))
			reach(signs[at].path);
	}
	EXPECT(!mentions(line, "it sent ") && !mentions(line, "it answered ") &&
		       !mentions(line, "the primary lacks") &&
		       (!mentions(line, "fails to read") || is_any_disk_faulty()) &&
		       (is_excused || !mentions(line, "damaged")),
	       "%s says: %.*s", node->name, WH_BYTES_ARGS(line));
}
