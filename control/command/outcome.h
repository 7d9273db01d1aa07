/* How a command ends. The control core and the management threads both use these. */
#pragma once

#define WH_COLUMNS_MAX 56
#define WH_RESULT_TEXT_BYTES 1024
#define WH_NO_ROOM "the memory budget has no room for this now"

enum wh_outcome {
	WH_DONE,
	WH_CREATED,     /* done, and it was not there before */
	WH_INVALID,     /* the request is wrong in itself */
	WH_MISSING,     /* what it names is not there */
	WH_REFUSED,     /* it cannot be done as things are */
	WH_FORBIDDEN,   /* what it names is protected from it */
	WH_UNAVAILABLE, /* the broker is stopping, has no memory, or its disk is failing */
};
