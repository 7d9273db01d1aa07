/* Writes a store by hand: record by record, block by block and sync by sync. */
#pragma once

#include "control/store/recovery.h"
#include "dataplane/amqp/method.h"
#include "tests/unit/lib/fixture.h"
#include "tests/unit/store/disk.h"

#define STORE_ID 0x5707e
#define SECTOR WH_DISK_ALIGNMENT
#define SEGMENT_BYTES (8 * SECTOR)

/* A set of sequence numbers is a mask, so they go up to 63. A message's body is its number. */
#define SEQS(first, last) (wh_low_bits((last) + 1) & ~wh_low_bits(first))
#define SUBQUEUE(queue_id) wh_subqueue_id(queue_id, 0)

/* The store ids of the sample store's queues. */
enum {
	ALPHA = 1,
	BETA,
	GAMMA = 5,
	STORE_IDS_MAX = 12
};

extern struct memory_disk disk;
extern struct wh_index wal_index;         /* of all records written so far */
extern struct wh_wal_position wal_end;    /* where the next block goes */
extern struct wh_wal_position wal_synced; /* the `synced` of the next block */

/* Starts with an empty index, an empty checkpoint and a blank first segment. */
void open_store(void);

/* These return a record that is valid until the next one is made, and is not sealed yet. */
struct wh_record *plain(enum wh_record_type type, uint64_t id);
struct wh_record *definition(uint64_t id, struct wh_method method);
struct wh_record *queue(uint64_t id, const char *name);
struct wh_record *messages(uint64_t subqueue, uint64_t seqs, uint64_t transient);
struct wh_record *compacted(uint64_t subqueue, uint64_t seqs);
struct wh_record *acks(uint64_t subqueue, uint64_t seqs, uint64_t delivered_end);

/* Adds a record to the open block and applies it. Returns whether the index accepted it. */
bool try_put(struct wh_record *record);

/* The same for a record that must be accepted. Returns its position. */
struct wh_wal_position put(struct wh_record *record);

void end_block(void);
void end_write(void);
void next_segment(void);
void write_checkpoint(void);

uint64_t live_seqs(const struct wh_index *of, uint64_t id);
uint8_t *byte_at(struct wh_wal_position at);
void remove_file(uint64_t number);

/* The sample store's records that hold the only live copy of some messages, and its last write. */
extern struct sample {
	struct {
		struct wh_wal_position at;
		uint64_t queue_id, seqs;
	} records[6];
	struct wh_wal_position last_write;
	uint64_t live[STORE_IDS_MAX], live_before_last_write[STORE_IDS_MAX];
} sample;

/* Writes three segments with every type of record, and a checkpoint taken within the second. */
void write_sample(void);
