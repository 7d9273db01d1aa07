/* What the files of the cluster simulator share: three machines, each with a disk and a broker.
 *
 * One process plays many seeds, so each file resets all of its state when a seed begins, and keeps
 * only its memory. Times are on the simulator's clock, `run.now_us`, unless they say otherwise.
 * Owner of every struct: the simulator's one thread. */
#pragma once

#include "control/core/control.h"
#include "control/mgmt/mgmt.h"
#include "control/replica/private.h"
#include "dataplane/lcore/lcore.h"
#include "tests/sim/cluster/coverage.h"
#include "tests/sim/run.h"
#include "tests/support/disk.h"

#define NODES 3
#define CORES_MAX 3
#define QUEUES_MAX 3
#define MS WH_MILLISECOND_US

#define FOR_EACH_NODE(it) for (struct node * (it) = nodes; (it) < nodes + NODES; (it)++)

/* A failure of safety, as opposed to a stall. Only these count against a waived rule. */
#define UPHOLD(condition, ...) ((condition) ? (void)0 : (note_violation(), fail(__VA_ARGS__)))

struct cluster_plan {
	unsigned min_copies, queues;
	bool changes_min_copies, starts_alone;
	unsigned deduplicating; /* a bit for each queue */
	bool has_stream;        /* as the last queue */
	bool has_backlog;       /* the first queue has no consumer until the faults have ended */
	size_t segment_bytes, subqueue_bytes_max;
	unsigned link_latency_bits, etcd_latency_bits;
	unsigned splitting, narrowing;    /* percentages: of arrivals, and of flushes */
	unsigned stragglers, huge_bodies; /* percentages of messages */
	unsigned polls_per_hiccup;        /* 0 if no role is ever held up */
};

enum crash {
	CRASH_NONE,
	CRASH_KILL,
	CRASH_POWER,
};

/* What happens to a disk while its node is down. */
enum harm {
	HARM_NONE,
	HARM_WIPE,
	HARM_ROLLBACK,
	HARM_LAST_WRITE,
};

struct role {
	struct wh_heap heap;
	struct wh_ipc ipc;
	void *memory;
	uint64_t wakes_us, held_until_us;
};

/* One run of the program. */
struct process {
	unsigned number; /* among those of all nodes */
	unsigned cores;
	bool is_alone; /* it runs without --etcd */
	bool is_stopping, is_serving, has_closed;
	uint64_t errors_before; /* of the disk */
	struct wh_wal_position committed;
	struct wh_mgmt mgmt;
};

struct node {
	char name[2];
	unsigned index;
	bool is_running, has_power;
	uint64_t boots_us; /* while it is not running */
	uint64_t down_us;  /* how long it stays down after the crash or the stop that is coming */
	int drift;         /* of its clock, in 256ths */

	uint64_t paused_until_us, hung_until_us, unplugged_until_us; /* the last is for clients */
	uint64_t cut_until_us[NODES];                                /* from this node to each */
	uint64_t etcd_mute_until_us, etcd_deaf_until_us; /* its requests are lost, or the answers */
	enum crash crash; /* which comes in the middle of a request */
	unsigned steps_to_crash;
	bool crashes_unsynced; /* only the steps just before a sync count */
	bool fails_read;       /* the next one of a segment by recovery */
	enum harm harm;        /* at its next boot, if the cluster has promised to survive that */
	bool is_harmed;        /* and the cluster has not been whole since */

	struct process process;
	struct wh_links links;
	struct wh_etcd etcd;
	struct wh_ring *rings;
	struct role roles[CORES_MAX + 2];
	struct wh_lcore cores[CORES_MAX];
	struct wh_control control;
	struct wh_heap store_heap;
	void *store_memory;
	struct memory_disk disk;
};

extern struct cluster_plan plan;
extern struct node nodes[NODES];

static inline bool deduplicates(unsigned queue)
{
	return (plan.deduplicating & wh_bit(queue)) != 0;
}

static inline bool is_stream(unsigned queue)
{
	return plan.has_stream && queue + 1 == plan.queues;
}

static inline struct node *any_node(void)
{
	return &nodes[draw(NODES)];
}

static inline struct node *next_node(const struct node *node, unsigned steps)
{
	return &nodes[(node->index + steps) % NODES];
}

/* NULL unless the node runs as part of the cluster. */
static inline struct wh_replica *replica_of(const struct node *node)
{
	return node->is_running ? node->control.replica : NULL;
}

static inline bool is_same_position(struct wh_wal_position a, struct wh_wal_position b)
{
	return a.segment == b.segment && a.offset == b.offset;
}

/* main.c */

void note_violation(void);

/* play.c */

/* Returns only if the seed passes. */
void play(uint64_t seed);

/* Runs the simulation for that long, or until `is_over`, which may be NULL. Returns whether it is.
 */
bool await(bool (*is_over)(void), uint64_t duration_us);

/* Runs that many steps, for a second at most. */
void take_steps(uint64_t count);

/* node.c */

void nodes_reset(void);
uint64_t node_due_us(const struct node *node);

/* Boots the node, or polls one of its roles that is due. */
void node_step(struct node *node);

void node_wake(struct node *node, unsigned role);

static inline void node_wake_control(struct node *node)
{
	node_wake(node, node->process.cores);
}

void node_crash(struct node *node, enum crash crash, uint64_t down_us);
void node_stop(struct node *node, uint64_t down_us);

/* Whether the program would exchange bytes with clients now. */
bool node_serves(const struct node *node);

/* The node that serves in the latest epoch, or NULL. */
struct node *serving_node(void);

uint64_t node_epoch(const struct node *node);

/* Leaves the code that the node is running, as a crash does. */
_Noreturn void node_crash_now(void);

/* disks.c */

void disks_reset(void);

/* Remembers the disk as it is, for a later rollback. */
void disk_take_image(struct node *node);

/* Returns false if there is nothing to roll back to, or to damage. */
bool disk_harm(struct node *node, enum harm harm);

/* Whether the files take no more space than an idle store needs. */
bool disks_are_tidy(const struct node *primary);

/* links.c */

void links_reset(void);
uint64_t links_due_us(void);
void links_step(void);

/* The node's process has ended. */
void links_drop(const struct node *node);

/* etcd.c */

/* The last record that etcd has had. Its `cluster` is 0 before the first. */
extern struct wh_cluster_record etcd_record;

void etcd_reset(void);
uint64_t etcd_due_us(void);
void etcd_step(void);
void etcd_drop(const struct node *node);
bool etcd_has_record(void);

/* Whether a swap that has been sent may still take effect. */
bool etcd_may_change(void);

void etcd_lose_quorum(uint64_t duration_us);
void etcd_upset_lease(void);
void etcd_wipe(void);

/* Revisions count from 1, and begin anew after a wipe. */
unsigned etcd_revision(void);
void etcd_roll_back(unsigned revision);

/* audit.c */

struct audit {
	struct wh_wal_position committed; /* by any node, so far */
	uint64_t epoch, commits;
	bool doubts_record; /* etcd has been rolled back, and the cluster has not been whole since
			     */
};

extern struct audit audit;

void audit_reset(void);
void audit_write(const struct node *node, const struct wh_disk_request *request);

/* Notices a commit in the poll that the node has just made. */
void audit_poll(struct node *node);

/* Recovers an image of the node's disk, if etcd lists it as in sync. */
void audit_disk(struct node *node);

void audit_log(const struct node *node, struct wh_bytes line);

/* Whether etcd lists the copy that is on the node's disk. */
bool audit_is_in_set(struct node *node);

/* image.c */

struct image_report {
	enum wh_recovery_outcome outcome;
	struct wh_wal_position checkpoint, end, damage_at;
	char damage[WH_DAMAGE_TEXT_BYTES];
};

void images_reset(void);

/* Recovers what a power cut may leave of the disk, without what is past `limit` in the WAL. */
struct image_report image_recover(struct node *node, struct wh_wal_position limit);

/* The file `member` as the node would read it now, or NULL. */
const struct wh_member *image_member(const struct node *node);

struct memory_file *image_segment(const struct node *node, uint64_t segment);

/* The length without the zeroes at the end, which a power cut may garble without harm. */
size_t image_page_bytes(const uint8_t *page);

/* Whether the page of the WAL that ends at `end` is written, and would survive a power cut. */
bool image_has_page(const struct node *node, struct wh_wal_position end, const uint8_t *page);

/* faults.c */

/* Each of these begins a fault that ends by itself. */
void fault_at_random(void);
void fault_crash(struct node *node, enum crash crash, uint64_t down_us);
void fault_fail_read(struct node *node); /* after a restart */
void fault_isolate(struct node *node, uint64_t duration_us);

/* These do nothing unless the cluster has promised to survive them now. */
void fault_wipe_etcd(void);
void fault_roll_back_etcd(unsigned revision);

/* Runs the simulation until writes are under way. */
void fault_aim(void);

void faults_reset(void);
void faults_end(void);
uint64_t faults_draw_us(void);

/* Notices if the cluster has recovered from the last harm. */
void faults_review(void);

/* Called before a node boots. */
void faults_harm_disk(struct node *node);

/* Whether a primary serves, and every node is in the set and current. */
bool cluster_is_whole(void);

/* stories.c */

/* Plays a sequence of faults that chance alone would seldom put together. */
void story_play(void);

/* operator.c */

void operator_reset(void);
uint64_t operator_due_us(void);

/* Founds the cluster, or restores it, if it needs that. */
void operator_step(void);

void operator_switch_over(struct node *successor);

/* Changes min_copies, or forgets a node. */
void operator_reconfigure(void);

/* From now on no fault begins, and every node answers. */
void operator_trust_nodes(void);
