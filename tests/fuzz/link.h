/* The inputs of the link's fuzzer: a byte of options, and then steps. */
#pragma once

enum option {
	IS_PRIMARY = 1 << 0,
	IS_EMPTY = 1 << 1, /* only for a standby */
	NEEDS_ONE_COPY = 1 << 2,
};

/* A position is three operands: the segment's epoch, its number, and the sector. */
enum link_step {
	/* These add to the bytes that are pending. */
	RAW,        /* the bytes */
	FRAME,      /* the type, a position, the value, and the payload */
	GREETING,   /* is_primary and is_restoring as bits, the cluster, the id, and the epoch */
	HEARTBEAT,  /* is_serving, and busy_ms */
	WAL,        /* a block's position, `synced` and sectors; how many to skip, and to omit */
	CHECKPOINT, /* the sector, the position, and whether it is the last block */
	HELLO,      /* the name, the id, is_whole, the checkpoint, the end, the count of segments */
	SEGMENTS,   /* positions */
	REPORT,     /* the sectors of the WAL that are not done, and how far below 2^30 space is */

	SPOIL,   /* an offset in the last frame, and bits to flip from there on */
	DELIVER, /* how many of the pending bytes; 0 for all */
	CONNECT, /* which remote speaks from here on; it connects to a primary */
	HANG_UP,
	WAIT,      /* for how many milliseconds */
	APPEND,    /* how many records a primary appends to its WAL */
	HANG_DISK, /* or let it go on */
	LINK_STEPS,
};
