/* The bodies of IPC messages about streams, and the parts of others that only streams use. */
#pragma once

#include "dataplane/ipc/ring.h"

/* Where to start reading a stream. */
struct wh_stream_start {
	enum {
		WH_START_NEXT,
		WH_START_LAST,
		WH_START_OFFSET, /* or the nearest offset that the stream has */
		WH_START_TIME,   /* the first message that arrived then or later */
	} kind;
	uint64_t value; /* the offset, or Unix time in microseconds */
};

/* What basic.consume says about a stream. */
struct wh_stream_consume {
	struct wh_stream_start start; /* unless the position has an offset */
	wh_id position;               /* of x-stream-consumer-name, or 0 */
	bool has_filter, matches_unfiltered;
};

#define WH_NO_OFFSET UINT64_MAX

/* A named consumer's position. SET_POSITION creates or moves it on the shard, and DROP_POSITION
 * removes it. The shard sends POSITION when it has advanced, to have it stored. */
struct wh_msg_position {
	wh_id id, queue;
	uint64_t offset;     /* of the first message that is not acked; WH_NO_OFFSET at first */
	uint64_t overtaken;  /* messages that retention removed before they were read */
	uint32_t generation; /* rises with each SET_POSITION, so that older reports are ignored */
};

/* A shard sends this to itself, behind a stream's records in its WAL buffer. */
struct wh_msg_stream_synced {
	wh_id queue;
	uint64_t end; /* an offset */
};
