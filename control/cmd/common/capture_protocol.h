/* A capture on the admin socket. The client sends one line, in which 0 or a missing number means
 * no limit on packets, and no filter:
 *
 *     {"command":"capture","seconds":10,"bytes":67108864,"packets":0,"host":3221225986,"port":0}
 *
 * The broker refuses as it does any command, or sends {"message":TEXT} and, straight after the
 * brace, records in the host's byte order. The client asks for an early end by shutting down its
 * sending side, and still gets the frames that are on their way. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_CAPTURE_SECONDS_MAX 86400
#define WH_CAPTURE_BYTES_MIN WH_KIB
#define WH_CAPTURE_BYTES_MAX (WH_KIB * WH_GIB)

/* "bytes" bounds the pcap file, which has this header, and for each frame one as big as a record.
 */
#define WH_CAPTURE_FILE_HEADER_BYTES 24
#define WH_CAPTURE_FRAME_BYTES_MAX (256 * WH_KIB)

/* A client that takes nothing for this long is cut off, perhaps within a record. */
#define WH_CAPTURE_PATIENCE_S 5

enum wh_capture_kind {
	WH_CAPTURE_RECEIVED,
	WH_CAPTURE_SENT,
	WH_CAPTURE_PROGRESS, /* once a second, so that silence means trouble */
	/* Each of the rest is the last record, and says what ended the capture. */
	WH_CAPTURE_END_SECONDS,
	WH_CAPTURE_END_BYTES,
	WH_CAPTURE_END_PACKETS,
	WH_CAPTURE_END_ASKED,
	WH_CAPTURE_END_SHUTDOWN,
	WH_CAPTURE_KINDS
};

/* Owner: whoever holds the copy. */
struct wh_capture_record {
	uint32_t kind;
	uint32_t frame_bytes; /* that follow it */
	union {
		uint64_t unix_ns; /* of a frame; it never goes back */
		uint64_t missed;  /* in the other kinds: frames that were left out so far */
	};
};

_Static_assert(sizeof(struct wh_capture_record) == 16, "as big as pcap's header for a frame");
