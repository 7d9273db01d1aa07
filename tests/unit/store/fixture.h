/* Writes a store by hand: record by record, block by block and sync by sync. */
#pragma once

#include "control/store/recovery.h"
#include "dataplane/amqp/method.h"
#include "tests/unit/lib/fixture.h"
#include "tests/unit/store/disk.h"

#define STORE_ID 0x5707e
#define SECTOR WH_DISK_ALIGNMENT
#define LOG_FILE_BYTES (8 * SECTOR)

/* Sets of message numbers are masks, so they go up to 63. A message's body is its number. */
#define NUMBERS(first, last) (wh_low_bits((last) + 1) & ~wh_low_bits(first))
#define SUBQUEUE(queue_key) wh_subqueue_id(queue_key, 0)

/* The sample store's queues. */
enum {
	ALPHA = 1,
	BETA,
	GAMMA = 5,
	KEYS_MAX = 12
};

extern struct memory_disk disk;
extern struct wh_index catalog;           /* of all that has been logged */
extern struct wh_wal_position log_end;    /* where the next block goes */
extern struct wh_wal_position log_synced; /* what the next block will say */

/* An empty catalog, an empty checkpoint and a blank first file. */
void open_store(void);

/* These return a record that is valid until the next one is made, and is not sealed yet. */
struct wh_record *plain(enum wh_record_type type, uint64_t key);
struct wh_record *definition(uint64_t key, struct wh_method method);
struct wh_record *queue(uint64_t key, const char *name);
struct wh_record *messages(uint64_t subqueue, uint64_t numbers, uint64_t transient);
struct wh_record *rewritten(uint64_t subqueue, uint64_t numbers);
struct wh_record *drops(uint64_t subqueue, uint64_t numbers, uint64_t delivered_end);

/* Adds it to the open block and applies it to the catalog. Returns whether that took it. */
bool offer(struct wh_record *record);

/* The same for one that must be taken. Returns where it lies. */
struct wh_wal_position put(struct wh_record *record);

void end_block(void);
void end_write(void);
void next_file(void);
void write_checkpoint(void);

uint64_t live_numbers(const struct wh_index *of, uint64_t key);
uint8_t *byte_at(struct wh_wal_position at);
void remove_file(uint64_t number);

/* Where the sample store has the only live copy of some messages, and its last write. */
extern struct sample {
	struct {
		struct wh_wal_position at;
		uint64_t queue_key, numbers;
	} records[6];
	struct wh_wal_position last_write;
	uint64_t live[KEYS_MAX], live_before_last_write[KEYS_MAX];
} sample;

/* Three files with every type of record, and a checkpoint that takes over within the second. */
void write_sample(void);
