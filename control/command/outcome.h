/* How a command ends. The control core and the management threads both use these. */
#pragma once

#define WH_COLUMNS_MAX 96
#define WH_RESULT_TEXT_BYTES 1024
#define WH_NO_ROOM "the memory budget has no room for this now"

enum wh_outcome {
	WH_DONE,
	WH_CREATED,     /* done, and the object is new */
	WH_INVALID,     /* the request is malformed */
	WH_MISSING,     /* the object does not exist */
	WH_REFUSED,     /* the current state does not allow it */
	WH_FORBIDDEN,   /* the object is protected */
	WH_UNAVAILABLE, /* the broker is stopping, a standby or out of memory, or cannot commit */
};
