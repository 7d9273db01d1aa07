/* Records that control has read back for a shard, which checks and unpacks them. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/wal/format.h"

#define WH_LOAD_RECORDS_MAX 256

/* Owner: control, which lends it to the shard from LOADED until LOAD_DONE. */
struct wh_load {
	struct wh_msg_load request;
	uint64_t end; /* it has every live message from the one asked for up to this number */
	bool put_off; /* its first message is large, and memory has no room for it now */
	bool failed;  /* the disk could not be read */

	/* A huge record comes alone, in a blob that its message can share, and with the checksum
	 * that control has computed while it read. */
	struct wh_blob *blob;
	uint32_t crc;

	unsigned count;
	struct wh_loaded_record {
		const struct wh_record *record;
		uint64_t first;
		uint32_t bytes;
	} records[WH_LOAD_RECORDS_MAX];
	const struct wh_loaded_record *damaged; /* the shard's to set */

	/* A bit for each number, from the first record's on. */
	uint64_t live[WH_RECORD_SPAN_MAX / 64];
};

/* Whether it is whole, and is the one that control took it for. */
bool wh_loaded_record_is_sound(const struct wh_load *load, const struct wh_loaded_record *loaded);

static inline bool wh_load_is_live(const struct wh_load *load, uint64_t number)
{
	uint64_t index = number - load->records[0].first;

	return index < WH_RECORD_SPAN_MAX && (load->live[index / 64] & wh_bit(index % 64)) != 0;
}
