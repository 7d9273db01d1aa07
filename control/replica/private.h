/* What the files of a replica share. Owner of every struct: the control core.
 *
 * Times that end in `_us` are on the replica's own clock, which stands still while the process is
 * paused or blocked. So a node never blames others for a silence that it was not there to hear. The
 * few that end in `_real_us` are on the control core's clock, and decide how long to serve. */
#pragma once

#include "control/base/rule.h"
#include "control/replica/flows.h"
#include "control/replica/member.h"
#include "control/replica/replica.h"
#include "control/store/mirror.h"
#include "control/store/zero_fill.h"
#include "dataplane/lib/random.h"

#define WH_SILENCE_US (2 * WH_SECOND_US) /* after which a node counts as gone */
#define WH_HEARTBEAT_US (100 * WH_MILLISECOND_US)

/* How much of each segment a node has. The map's values are lengths, with the lowest bit set. */
struct wh_segment_ends {
	struct wh_idmap map;
};

static inline uint64_t wh_ends_decode(const void *value)
{
	return (uintptr_t)value & ~(uintptr_t)1;
}

static inline uint64_t wh_ends_get(const struct wh_segment_ends *ends, uint64_t segment)
{
	return wh_ends_decode(wh_idmap_get(&ends->map, segment));
}

static inline void wh_ends_put(struct wh_segment_ends *ends, struct wh_heap *heap,
			       struct wh_wal_position end)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the value is never used as a pointer */
	wh_idmap_put(&ends->map, heap, end.segment, (void *)(uintptr_t)(end.offset | 1));
}

/* What this node has on disk, while it has no store open. */
struct wh_survey {
	enum {
		WH_UNSURVEYED, /* the files have changed since the last recovery */
		WH_FOUND_NOTHING,
		WH_FOUND_PARTIAL, /* it is joining, so `ends` is kept up to date instead */
		WH_FOUND_DAMAGE,
		WH_FOUND_STORE, /* `recovery` and `index` describe it */
	} found;
	uint64_t at_us;
	struct wh_recovery recovery;
	struct wh_index index;
	struct wh_segment_ends ends; /* of what is synced */
};

/* The frames of one lane that a standby has yet to carry out. */
struct wh_copy_lane {
	struct wh_replica *replica;
	struct wh_list waiting;
	struct wh_repl_frame *running;
	struct wh_list gathered; /* the frames that are written together with that one */
	struct wh_disk_request request;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];
	uint64_t taken_bytes, done_bytes;
	struct wh_wal_position next; /* where a write that is not yet synced goes on */
	uint64_t next_block;         /* the offset of the next block's head */
	bool is_joining; /* what `member` will say once the waiting frames are carried out */
};

/* Segments that the primary has retired, and whose files a standby keeps for new ones. */
struct wh_retired_files {
	struct wh_wal_position ends[WH_RETIRED_KEPT_MAX];
	unsigned count;
	uint64_t until_us; /* when they are removed after all */
	bool is_removing;
	struct wh_disk_request remove;
};

struct wh_standby {
	enum {
		WH_STANDBY_IDLE,
		WH_STANDBY_CONNECTING,
		WH_STANDBY_GREETED, /* and waits for its own disk */
		WH_STANDBY_FOLLOWING,
	} state;
	struct wh_repl_conn conn;
	struct wh_node_identity target;
	unsigned target_index; /* in the record */
	unsigned attempts;
	struct wh_repl_greeting greeting;
	struct wh_repl_heartbeat heartbeat;
	const struct wh_idmap_slot *unlisted; /* the next of the survey's ends to send */
	struct wh_copy_lane lanes[WH_LANES];
	struct wh_wal_position newest; /* the last segment that this link began, and its length */
	struct wh_zero_fill zero_fill; /* for that segment */
	struct wh_retired_files retired;
	struct wh_repl_report report; /* the last one sent */

	uint64_t heard_us; /* from the primary, or of a new one */
	uint64_t link_us;  /* when the link began, or else when the next one may */
	uint64_t report_us;
	bool is_primary_gone; /* its port is closed, another copy answers there, or it is stuck */
	uint64_t restrained_until_us; /* it has just stood down, and waits for the lease to lapse */
	char link_error[WH_REPLICA_TEXT_BYTES];                  /* the latest */
	char logged_errors[WH_NODES_MAX][WH_REPLICA_TEXT_BYTES]; /* in the order of the record */
};

/* A part of a file that is read for a peer. It outlives a peer that goes meanwhile. */
struct wh_peer_read {
	struct wh_replica *replica;
	struct wh_peer *peer;
	struct wh_wal_position at;
	bool is_done, ends_segment;
	struct wh_disk_piece piece;
	struct wh_disk_request request;
};

struct wh_peer_lane {
	uint64_t sent_bytes, done_bytes;
	uint64_t progress_us;
	struct wh_peer_read *read;
};

/* A standby, as the primary sees it. */
struct wh_peer {
	enum {
		WH_PEER_GREETED,
		WH_PEER_LISTING,
		WH_PEER_ACCEPTED, /* it obeys no other primary, and waits for the store to open */

		/* A peer whose copy lacks something that is committed goes through these. */
		WH_PEER_CLEARING, /* it marks its copy as partial, and removes what is not needed */
		WH_PEER_COPYING,
		WH_PEER_CAUGHT_UP, /* from here on, commits wait for it */
		WH_PEER_JOINED,    /* it has a checkpoint, and is clearing its mark */

		WH_PEER_SHORT, /* it is whole, and lacks only writes that may never have been
				  committed */
		WH_PEER_READY, /* it has every commit, and may be in the set */
	} state;
	struct wh_replica *replica;
	struct wh_list link;
	struct wh_repl_conn conn;
	struct wh_repl_hello hello;
	struct wh_repl_report report;
	uint64_t heard_us, heard_real_us;
	uint64_t listed_count;
	bool is_set_aside;
	struct wh_segment_ends ends; /* of what it has, or has been sent */
	struct wh_peer_lane lanes[WH_LANES];

	struct wh_wal_position sent; /* all of the WAL before this */
	bool is_unsynced;            /* the last that was sent asked for no sync */
	uint64_t *missing;           /* the segments that it may lack */
	size_t missing_at, missing_count;
	uint64_t missing_bytes;
	uint64_t joined_bytes; /* of the WAL's lane, up to the end of the JOINED */
	int64_t credit_bytes;  /* commits go on without it while this is not negative */

	bool has_checkpoint, reads_checkpoint;
	struct wh_wal_position checkpoint;
	uint64_t checkpoint_offset; /* of the next part of a newer one */
	struct wh_list removals;
	struct wh_flow_queue flows;
};

struct wh_primary {
	struct wh_list peers;
	struct wh_store *store; /* NULL while it is a candidate */
	struct wh_store_mirror mirror;
	struct wh_wal_position recovered_commit,
		recovered_end; /* the last commit is between them */
	uint64_t elected_us, heartbeat_us;
	uint64_t committed_us; /* when no write last awaited its commit */
	uint64_t complete_us;  /* when the whole set was last there */
	bool awaits_peer, has_served, wants_relief;
	bool has_failed_read; /* for a peer, just now; another node may be able to read the file */
	char fullest[WH_NODE_NAME_BYTES]; /* the standby whose lack of space has been logged */

	uint64_t confirmed_real_us; /* no other node was the primary at this time */
	uint64_t doubted_us;        /* since when that is too long ago, or WH_NEVER */

	uint64_t resigning_us; /* or WH_NEVER */
	bool has_resigned;     /* etcd has been asked to name the successor */
	char successor[WH_NODE_NAME_BYTES];
	uint64_t epoch_seen; /* the highest that a standby has accepted from another node */
};

/* The record, and this node's requests to etcd. */
struct wh_election {
	struct wh_cluster_record record; /* as last seen, even if etcd has lost it since */
	char text[WH_ETCD_TEXT_BYTES];   /* what etcd last said that it has */
	enum wh_etcd_health health;
	bool is_alive; /* the primary's lease */

	enum {
		WH_NO_PROPOSAL,
		WH_PROPOSES_CHANGE,
		WH_PROPOSES_SELF, /* as the primary */
	} proposes;
	struct wh_cluster_record proposal;
	char expected[WH_ETCD_TEXT_BYTES];

	struct wh_etcd_request request;
	bool is_asking, is_outage_logged;
	uint64_t asked_real_us, due_us, answered_us;
	char error[WH_ETCD_ERROR_BYTES];
};

struct wh_replica {
	struct wh_control_base *base;
	struct wh_heap *heap;
	struct wh_disk *disk;
	struct wh_links *links;
	struct wh_replica_settings settings;
	struct wh_random random;
	struct wh_member member;
	struct wh_member_writer member_writer;
	bool has_unsaved_record; /* it has changed again while that was writing */

	enum {
		WH_IS_STANDBY,
		WH_IS_PRIMARY, /* from winning the election on */
		WH_IS_HALTED,
	} role;
	enum wh_replica_request request;
	bool owns_address;

	uint64_t now_us, polled_real_us;
	uint64_t hurries_until_us;    /* during a takeover, every step is tried more often */
	uint64_t client_link_down_us; /* or WH_NEVER */
	bool is_due;
	struct wh_timer timer;

	struct wh_election election;
	struct wh_survey survey;
	struct wh_standby standby;
	struct wh_primary primary;
	struct wh_flows flows;
};

static inline const char *wh_replica_name(const struct wh_replica *replica)
{
	return replica->settings.identity.name;
}

static inline bool wh_replica_is_named(const struct wh_replica *replica, const char *name)
{
	return strcmp(name, wh_replica_name(replica)) == 0;
}

static inline uint64_t wh_replica_since_us(const struct wh_replica *replica, uint64_t then_us)
{
	return replica->now_us - WH_MIN(then_us, replica->now_us);
}

static inline bool wh_replica_is_hurrying(const struct wh_replica *replica)
{
	return replica->now_us < replica->hurries_until_us;
}

static inline uint64_t wh_replica_new_id(struct wh_replica *replica)
{
	return wh_random_next(&replica->random) | 1;
}

static inline struct wh_peer *wh_peer_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_peer, link);
}

/* replica.c */

struct wh_node_identity wh_replica_identity(const struct wh_replica *replica);
void wh_replica_hurry(struct wh_replica *replica);

/* Logs a line, closes every link, and ends all further work. */
void wh_replica_halt(struct wh_replica *replica, enum wh_replica_request request,
		     const char *format, ...) WH_PRINTF(3, 4);
void wh_replica_fail_disk(struct wh_replica *replica, const char *name, int error);

/* Marks the copy so that no later primary replaces it, and halts. */
void wh_replica_set_aside(struct wh_replica *replica);

/* Writes `member`, with the record as last seen. If that fails, it halts and returns false. */
bool wh_replica_save(struct wh_replica *replica);

/* The same, when only the record has changed. A node with an open store has clients, so it does not
 * wait. It writes `member` for no other reason. */
void wh_replica_save_record(struct wh_replica *replica);

/* survey.c */

/* Recovers the directory if it has changed, and syncs it. No request may be in progress. */
void wh_survey_update(struct wh_replica *replica);

/* Frees the index, before the files change. */
void wh_survey_invalidate(struct wh_replica *replica);

/* Gives up what the survey knows about the contents of the files, so that all are copied again. */
void wh_survey_distrust(struct wh_replica *replica);

/* Whether the directory has anything that a user may have stored. */
bool wh_survey_has_data(const struct wh_survey *survey);

/* Whether it is a whole copy of the cluster's store. */
bool wh_survey_is_whole(const struct wh_replica *replica);

/* Halts if the directory belongs to something other than the record's cluster. */
void wh_survey_check_owner(struct wh_replica *replica);

/* election.c */

/* Returns whether a request has ended. */
bool wh_election_receive(struct wh_replica *replica);
void wh_election_advance(struct wh_replica *replica);

/* Asks etcd to replace the record as last read. No other proposal may be pending. The primary
 * repeats its proposal until etcd answers, and any other node tries once. */
void wh_election_propose(struct wh_replica *replica, const struct wh_cluster_record *record);

/* standby.c */

void wh_standby_init(struct wh_replica *replica);
void wh_standby_advance(struct wh_replica *replica);

/* The record names another primary or successor than before. */
void wh_standby_on_new_primary(struct wh_replica *replica);
void wh_standby_disconnect(struct wh_replica *replica);

/* copy.c */

/* Takes a frame that changes the copy. Returns NULL, or what is wrong with it. */
const char *wh_copy_take(struct wh_replica *replica, struct wh_repl_frame *frame);
void wh_copy_advance(struct wh_replica *replica);

/* Drops the frames that have not begun. */
void wh_copy_abandon(struct wh_replica *replica);
bool wh_copy_is_idle(const struct wh_replica *replica);

/* retired.c */

/* Takes over a REMOVE, if its file is worth keeping. Call it before the segment's end is forgotten.
 */
bool wh_retired_keep(struct wh_replica *replica, const struct wh_repl_head *removal);

/* Takes a file for the segment that a WAL begins. Returns where its old one ended, or segment 0. */
struct wh_wal_position wh_retired_take(struct wh_replica *replica, const struct wh_repl_head *wal);

/* Removes the files that have been kept for too long. */
void wh_retired_advance(struct wh_replica *replica);

/* primary.c */

void wh_primary_begin(struct wh_replica *replica);
void wh_primary_advance(struct wh_replica *replica);
bool wh_primary_is_serving(const struct wh_replica *replica);
bool wh_primary_wants_lease(const struct wh_replica *replica);

/* Stops committing and serving, and has the record name a successor. */
void wh_primary_resign(struct wh_replica *replica, const char *successor);

/* The record no longer names this node. A candidate is a standby again, and a primary halts. */
void wh_primary_step_down(struct wh_replica *replica, const char *why);

/* The node that is best placed to take over, or NULL. */
const struct wh_peer *wh_primary_successor(const struct wh_replica *replica);

/* Returns false if that node cannot take over now. */
bool wh_primary_switch_over(struct wh_replica *replica, const char *name);

/* in_sync.c */

/* Commits the write that awaits it, if it may. */
void wh_in_sync_commit(struct wh_replica *replica);

/* Proposes changes of the set, and tells the store what it needs to know about it. */
void wh_in_sync_review(struct wh_replica *replica);

/* Whether commits must wait for the node with this id, by the record or by a pending proposal. */
bool wh_in_sync_awaits(const struct wh_replica *replica, uint64_t id);

/* The peer of a node of the set, if it is ready and not stuck. */
struct wh_peer *wh_in_sync_peer(const struct wh_replica *replica,
				const struct wh_cluster_node *node);

/* How many nodes of a record's set are there to take a write, including this one. */
unsigned wh_in_sync_present(const struct wh_replica *replica,
			    const struct wh_cluster_record *record);

/* peer.c */

/* Greets the nodes that have connected. Only the primary keeps their links. */
void wh_peers_accept(struct wh_replica *replica);

/* Handles the peers' input, and closes those that have failed. */
void wh_peers_receive(struct wh_replica *replica);
void wh_peers_send_heartbeat(struct wh_replica *replica, uint32_t busy_ms);
void wh_peers_close(struct wh_replica *replica);

/* The peer with this name that has accepted the epoch, or NULL. */
struct wh_peer *wh_peer_find(const struct wh_replica *replica, const char *name);

/* Frees the peer. A reason is logged, and is sent to the peer. */
void wh_peer_close(struct wh_peer *peer, const char *why);

/* How long the peer has left a frame of this lane unanswered. */
uint64_t wh_peer_stuck_us(const struct wh_peer *peer, enum wh_repl_lane lane);

/* Whether the lane's window and the link have room for a frame. */
bool wh_peer_has_room(const struct wh_peer *peer, enum wh_repl_lane lane, size_t payload_bytes);

/* Sends a frame of a lane, for which there is room. */
void wh_peer_send(struct wh_peer *peer, struct wh_repl_head head, struct wh_bytes payload);

static inline bool wh_peer_is_idle(const struct wh_peer *peer, enum wh_repl_lane lane)
{
	return peer->lanes[lane].done_bytes == peer->lanes[lane].sent_bytes;
}

/* ship.c */

/* Brings the copy of a peer that has accepted the epoch up to date, and keeps it so. */
void wh_ship_advance(struct wh_peer *peer);

/* Whether the peer has synced the WAL up to this position. */
bool wh_ship_has_synced(const struct wh_peer *peer, struct wh_wal_position end);
uint64_t wh_ship_lag_bytes(const struct wh_peer *peer);
void wh_ship_free(struct wh_peer *peer);

/* Starts the lane's read of the WAL or the checkpoint, and ends it. */
void wh_ship_read(struct wh_peer *peer, enum wh_repl_lane lane, struct wh_wal_position at,
		  size_t bytes);
void wh_ship_end_read(struct wh_peer *peer, enum wh_repl_lane lane);
void wh_ship_fail_read(struct wh_peer *peer);
size_t wh_ship_step_bytes(const struct wh_wal_state *wal);

/* housekeeping.c */

/* Sends the peer a newer checkpoint, and has it remove the segments that it no longer needs. */
void wh_housekeeping_advance(struct wh_peer *peer, const struct wh_wal_state *wal);
void wh_housekeeping_retire(struct wh_peer *peer, uint64_t segment);
void wh_housekeeping_free(struct wh_peer *peer);

/* status.c */

/* Fills in the nodes as the primary sees them, and returns their number. */
unsigned wh_status_of_copies(const struct wh_replica *replica,
			     struct wh_copy_status nodes[WH_NODES_MAX]);
