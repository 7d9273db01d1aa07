/* A load: records that the store has read back for a shard, which checks and unpacks them. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/wal/format.h"

#define WH_LOAD_RECORDS_MAX 256

/* Owner: the control core, which lends it to the shard from LOADED until LOAD_DONE. */
struct wh_wal_load {
	struct wh_msg_load request;
	uint64_t end;   /* the load has every live message from the one asked for up to here */
	uint64_t salt;  /* of the records' segment */
	bool postponed; /* the first message is large, and memory has no room for it now */
	bool failed;    /* the disk could not be read */

	struct wh_blob *buffer; /* holds the records; the shard may derive a blob to keep them */
	size_t buffer_bytes;

	/* A huge record comes alone, in a blob that its message can share, and with the checksum
	 * that the store computed while reading. */
	struct wh_blob *blob;
	uint32_t crc;

	unsigned count;
	struct wh_loaded_record {
		const struct wh_record *record;
		uint64_t first;
		uint32_t bytes;
	} records[WH_LOAD_RECORDS_MAX];
	const struct wh_loaded_record *damaged; /* set by the shard */

	/* A bit for each sequence number, from the first record's first on. */
	uint64_t live[WH_RECORD_SPAN_MAX / 64];
};

/* Whether the record is intact, and is the one that the store meant to read. */
bool wh_loaded_record_is_sound(const struct wh_wal_load *load,
			       const struct wh_loaded_record *loaded);

static inline bool wh_wal_load_is_live(const struct wh_wal_load *load, uint64_t seq)
{
	uint64_t index = seq - load->records[0].first;

	return index < WH_RECORD_SPAN_MAX && (load->live[index / 64] & wh_bit(index % 64)) != 0;
}

static inline bool wh_wal_load_has_error(const struct wh_wal_load *load)
{
	return load->failed || load->damaged != NULL;
}

static inline uint8_t wh_wal_load_priority(const struct wh_wal_load *load)
{
	return (uint8_t)load->request.subqueue_id;
}
