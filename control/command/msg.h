/* What the admin thread and control say to each other. One command runs at a time. */
#pragma once

#include "control/command/outcome.h"
#include "dataplane/ipc/msg.h"

enum wh_command {
#define COMMAND(constant, ...) WH_COMMAND_##constant,
#include "control/command/commands.def"
#undef COMMAND
	WH_COMMANDS,
};

/* Where the account stands that a command's rows go to. Owner: whoever holds it. */
struct wh_row_quota {
	bool is_enforced;
	size_t spare_bytes; /* for more rows than these, control reserves */
	size_t held_bytes;
};

/* The tail is a field table of the other parameters, which have been vetted.
 * Owner: that of the mail. */
struct wh_msg_command {
	enum wh_command command;
	uint8_t column_count;
	uint8_t columns[WH_COLUMNS_MAX]; /* by their places in the listing's */
	struct wh_row_quota row_quota;
};

/* Owner: that of the mail. */
struct wh_msg_command_done {
	enum wh_outcome outcome;
	uint64_t messages;
	size_t reserved_bytes; /* for the rows, also if it has failed */
	char text[WH_RESULT_TEXT_BYTES];
};
